"""Files that a user sends to a server, to be the sources or the attachments of runs."""

from collections.abc import Sequence
from itertools import count

from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.errors import InvalidInputError, NotFoundError, TooLargeError
from roundtable.domain.limits import SOURCE_FILES
from roundtable.domain.offers import Upload
from roundtable.domain.source_files import citable
from roundtable.domain.text import clean_json, excerpt, fingerprint
from roundtable.files.errors import UnreadableError
from roundtable.runtime.attachments import AttachedFile
from roundtable.runtime.services import Services
from roundtable.runtime.sources import SourceList
from roundtable.tools.sources import limits
from roundtable.tools.sources.digests import file_digest, readings
from roundtable.tools.sources.gather import left_out, partly_read, store_source
from roundtable_store import Store
from roundtable_store.uploads import UploadRow

MAX_BYTES = limits.FILE_BYTES
_ATTACHMENT_ID = "att_"


async def upload(
    services: Services, who: Principal, name: str, content: bytes, problem: str | None, quota_bytes: int
) -> Upload:
    """Store a source. `name` is for citations, and never a path. The same file and name give the same id."""
    name = citable(inputs.text("file's name", name, 1000))
    digest = None
    if len(content) > MAX_BYTES:
        raise TooLargeError(f"A source may have at most {MAX_BYTES // limits.MB} MB.")
    await require_room(services.store, who, "", len(content), quota_bytes)
    try:
        if problem:
            raise UnreadableError(inputs.text("problem", problem, 1000))
        digest, faults = await store_source(services.sources, content, name, None)
        warnings = partly_read(name, faults)
    except UnreadableError as error:
        warnings = [left_out(name, error)]
    upload_id = f"src_{fingerprint([who.tenant_id, who.user_id, name, file_digest(digest) if digest else warnings])}"
    row = UploadRow(upload_id, who.user_id, who.tenant_id, name, len(content), digest, clean_json(warnings))
    await services.store.uploads.put(row)
    return Upload(id=row.id, name=name, readable=digest is not None, warnings=row.warnings)


async def upload_attachment(services: Services, who: Principal, name: str, content: bytes, quota_bytes: int) -> Upload:
    """Store an image or a PDF to show to models. One that cannot be shown is refused."""
    name = inputs.text("file's name", name, 1000)
    await require_room(services.store, who, "", len(content), quota_bytes)
    file = await services.attachments.keep(name, content)
    upload_id = _ATTACHMENT_ID + fingerprint([who.tenant_id, who.user_id, *file])
    warnings = await services.attachments.warnings([file])
    row = UploadRow(upload_id, who.user_id, who.tenant_id, file.name, len(content), file.digest, warnings)
    await services.store.uploads.put(row)
    return Upload(id=upload_id, name=file.name, readable=True, warnings=warnings)


async def attached_files(services: Services, who: Principal, upload_ids: Sequence[str]) -> list[AttachedFile]:
    found = await services.store.uploads.of_user(who.user_id, who.tenant_id, upload_ids)
    for upload_id in upload_ids:
        if upload_id not in found or not upload_id.startswith(_ATTACHMENT_ID):
            raise NotFoundError(
                f"There is no attachment '{excerpt(upload_id, 80)}'. Send the file to POST /v1/attachments, "
                "and give its id."
            )
    return [AttachedFile(found[one].name, found[one].digest or "") for one in dict.fromkeys(upload_ids)]


async def require_room(store: Store, who: Principal, replaced_id: str, size: int, quota_bytes: int) -> None:
    stored = await store.uploads.stored_bytes(who.user_id, who.tenant_id, but_for=replaced_id)
    if stored + size > quota_bytes:
        raise TooLargeError(
            f"Your uploads and sheets take {stored:,} bytes, and this file would pass your quota of {quota_bytes:,}. "
            "The server's operator can prune old ones, or raise the quota.",
            code="upload_quota",
        )


async def source_list(services: Services, who: Principal, upload_ids: Sequence[str]) -> tuple[SourceList, str]:
    """The uploads in their fullest reading, and a key for them that no later reading changes."""
    if len(upload_ids) > SOURCE_FILES:
        raise TooLargeError(f"A run takes at most {SOURCE_FILES:,} sources.")
    found = await services.store.uploads.of_user(who.user_id, who.tenant_id, upload_ids)
    if sum(row.size for row in found.values()) > limits.TOTAL_BYTES:
        raise TooLargeError(f"A run takes at most {limits.TOTAL_BYTES // limits.MB} MB of sources.")
    if lacking := [upload_id for upload_id in upload_ids if upload_id not in found]:
        raise NotFoundError(f"There is no upload '{excerpt(lacking[0], 80)}'. Send the file, and give its id.")
    if any(upload_id.startswith(_ATTACHMENT_ID) for upload_id in upload_ids):
        raise InvalidInputError("An attachment's id is no source. To search the file, send it to POST /v1/sources.")
    rows = [found[upload_id] for upload_id in dict.fromkeys(upload_ids)]
    return _listed(await _as_read_since(services, rows)), _listed(rows).digest


async def _as_read_since(services: Services, rows: list[UploadRow]) -> list[UploadRow]:
    """The rows with any better text that sending their files again has stored, after an upgrade or with OCR."""
    stored = await services.sources.has({key for row in rows if row.digest for key in readings(row.digest)})
    newer = []
    for row in rows:
        fullest = next((key for key in readings(row.digest or "") if key in stored), row.digest)
        if fullest and fullest != row.digest:
            document = await services.sources.get(fullest)
            row = row._replace(digest=fullest, warnings=partly_read(row.name, document.warnings))
        newer.append(row)
    return newer


def _listed(rows: list[UploadRow]) -> SourceList:
    sources = SourceList()
    for row in rows:
        sources.warnings.extend(row.warnings)
        if row.digest:
            names = (row.name if number == 1 else f"{row.name} ({number})" for number in count(1))
            sources.documents[next(name for name in names if name not in sources.documents)] = row.digest
    return sources
