"""Files and a store for the tests of sources."""

import asyncio
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import docx
import openpyxl
from fpdf import FPDF
from PIL import Image

from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.extract import extract
from roundtable.tools.sources.matching import QuoteMatcher
from roundtable.tools.sources.run_sources import RunSources, SourceCache

SCAN = object()


class MemorySourceStore:
    def __init__(self):
        self.documents, self.puts, self.gets = {}, 0, 0

    async def has(self, digests):
        return self.documents.keys() & digests

    async def get(self, digest):
        self.gets += 1
        return self.documents[digest]

    async def put(self, document):
        self.puts += 1
        self.documents[document.digest] = document


def document_of(*file):
    """In a thread, so that it works with or without a running loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, extract(*file)).result()


@contextmanager
def as_first_read(monkeypatch):
    """Store CSV files under their bare hash, as the first release did, and with another text than today's."""
    with monkeypatch.context() as patch:
        patch.setattr("roundtable.tools.sources.digests.READ", "")
        patch.setattr("roundtable.tools.sources.extract.read_delimited", lambda text: Extracted("as first read"))
        yield


def verdicts(document, *quotes):
    """Whether each quote verifies."""
    matcher = QuoteMatcher(document.text, document.layout.get("margins", ()))
    return [bool(matcher.span(quote)) for quote in quotes]


def library_of(files, store=None, indexes=None):
    store = store or MemorySourceStore()
    documents = {name: document_of(it if isinstance(it, bytes) else it.encode(), name) for name, it in files.items()}
    store.documents |= {document.digest: document for document in documents.values()}
    return RunSources(store, indexes or SourceCache(), {name: document.digest for name, document in documents.items()})


def pdf(*pages, password=None):
    file = FPDF()
    file.set_font("helvetica")
    if password is not None:
        file.set_encryption(owner_password="owner", user_password=password)
    for page in pages:
        file.add_page()
        if page is SCAN:
            file.image(Image.new("L", (20, 20)))
        elif page:
            file.multi_cell(0, text=page)
    return bytes(file.output())


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book)


def word(*paragraphs):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return saved(document)


def saved(file):
    buffer = io.BytesIO()
    file.save(buffer)
    return buffer.getvalue()


def edited(content, part, old, new):
    """An Office file with something replaced in one of its parts."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as before,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as after,
    ):
        assert old in before.read(part)
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new, 1) if name == part else before.read(name))
    return buffer.getvalue()
