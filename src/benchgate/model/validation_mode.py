"""`schema_validation` mode: a device that checks requests and performs none."""

from msgspec.structs import replace

from benchgate.model.data import JsonObject, Name, Record
from benchgate.model.ending import Report
from benchgate.model.manifest import Action, Capability, Manifest
from benchgate.model.run import Evidence
from benchgate.model.schema import inlined

_LIMITATION = "Only the form of the request is checked. Nothing is simulated or performed."
_RESULT_SCHEMA = {
    "type": "object",
    "properties": {
        "validated_command": {"type": "object"},
        "source": {"type": "object"},
        "limitations": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["validated_command", "source", "limitations"],
}


class ModelFile(Record, frozen=True, kw_only=True):
    """SCP's description of a device model, with no code behind it."""

    model_id: Name
    device_class: Name
    display_name: Name
    capabilities: tuple[Capability, ...]
    state_schema: JsonObject | None = None
    schema_version: str | None = None

    def manifest(self) -> Manifest:
        """Raises `ValueError` if a schema cannot be inlined."""
        return Manifest(
            model_id=self.model_id,
            device_class=self.device_class,
            display_name=self.display_name,
            description=self.display_name,
            backend_id="model-file",
            state_schema=self.state_schema and inlined(self.state_schema),
            actions=tuple(
                Action(
                    name=capability.capability_id.removeprefix(f"{self.model_id}."),
                    capability=replace(capability, input_schema=inlined(capability.input_schema)),
                )
                for capability in self.capabilities
            ),
        )


def validating(manifest: Manifest) -> Manifest:
    """The same inputs, with nothing behind them that could run, be read or be stopped."""
    return Manifest(
        model_id=manifest.model_id,
        device_class=manifest.device_class,
        display_name=f"{manifest.display_name} (schema validation)",
        description=f"{manifest.description.removesuffix('.')}. {_LIMITATION}",
        backend_id="benchgate.schema_validation",
        provider=manifest.provider,
        state_schema=manifest.state_schema,
        actions=tuple(
            Action(
                name=action.name,
                does=action.does if action.occupies else action.does or (),
                quantities=action.quantities,
                capability=replace(
                    action.capability,
                    result_schema=_RESULT_SCHEMA,
                    completion_criteria="The arguments fit the published input schema.",
                    limitations=(*action.capability.limitations, _LIMITATION),
                ),
            )
            for action in manifest.actions
        ),
    )


def validated(model_id: str, capability: Capability, arguments: JsonObject) -> Report:
    """The report of a run in this mode. Arguments not in SCP's two parts are all `parameters`."""
    if "parameters" not in arguments or not arguments.keys() <= {"parameters", "bindings"}:
        arguments = {"parameters": arguments}
    command = {"model_id": model_id, "capability_id": capability.capability_id, "bindings": {}}
    result = {
        "validated_command": command | arguments,
        "source": {"model_id": model_id, "capability_version": capability.version},
        "limitations": list(capability.limitations),
    }
    return Report("returned", result, Evidence("schema_validation"))
