"""The base of everything that crosses the bus or enters the journal."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    # A schema is built at first use, so a process pays only for the records that it handles.
    # Inputs stay out of errors because some records hold keys.
    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True)
