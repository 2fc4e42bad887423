"""The fields that a route takes. FastAPI would pass over the others, and the caller would think them heeded."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, get_origin

from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.params import Query
from fastapi.routing import APIRoute
from pydantic.fields import FieldInfo
from starlette.datastructures import FormData

from roundtable.domain.errors import InvalidInputError


class Fields:
    def __init__(self, route: APIRoute) -> None:
        params = get_flat_params(route.dependant)
        self._in_query = {param.alias for param in params if isinstance(param.field_info, Query)}
        # A model refuses unknown fields by itself.
        self._has_query_model = any(map(_fields_of, route.dependant.query_params))
        self._has_body = route.body_field is not None
        self._in_form = _fields_of(route.body_field) if route.body_field else {}

    def check_query(self, names: Iterable[str]) -> None:
        if not self._has_query_model:
            _refuse("query", [name for name in names if name not in self._in_query])

    def check_json(self, body: Any) -> None:
        if body and not self._has_body:
            _refuse("body", list(body) if isinstance(body, dict) else [])
            raise InvalidInputError("This request takes no body.")

    def check_form(self, form: FormData) -> None:
        counts = Counter(name for name, _ in form.multi_items())
        _refuse("body", [name for name in counts if name not in self._in_form])
        for name, count in counts.items():
            if count > 1 and get_origin(self._in_form[name].annotation) is not list:
                raise InvalidInputError(f"The form has {count} fields named '{name}'. Send one in each request.")


def _fields_of(parameter: Any) -> dict[str, FieldInfo]:
    return getattr(parameter.field_info.annotation, "model_fields", {})


def _refuse(place: str, names: list[str]) -> None:
    if names:
        raise RequestValidationError([{"type": "extra_forbidden", "loc": (place, name)} for name in names[:5]])
