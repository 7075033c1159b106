"""The settings that say where training runs. No torch here, so that `--help` is quick."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from unskew.options import Flag, Options


class HardwareSettings(Options):
    device: Annotated[str | None, Flag("Hardware", "NAME")] = Field(
        None, description="cpu, cuda, cuda:1 or mps (a GPU where there is one)."
    )
    devices: Annotated[int | None, Flag("Hardware", "N")] = Field(
        None, ge=1, description="Processes on each machine, one a GPU (1, or as torchrun or srun started them)."
    )
    nodes: Annotated[int | None, Flag("Hardware", "N")] = Field(
        None, ge=1, description="Machines, started by torchrun or srun. They must share --out."
    )
    precision: Annotated[Literal["32", "bf16"] | None, Flag("Hardware", "32|bf16")] = Field(
        None, description="The encoder's arithmetic (bf16 where the hardware has it)."
    )

    @field_validator("precision", mode="before")
    @classmethod
    def _number_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value
