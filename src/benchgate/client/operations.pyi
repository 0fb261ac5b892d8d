"""The clients' methods and results. `python docs/generate.py` writes this file.

A value that may be null is written `X | Any`, so that a script which knows better need not check.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, overload

class Operations:
    def describe_lab(
        self, device_ids: Sequence[str] = ..., cursor: str | None = ...
    ) -> LabOverview:
        """Start here: the lab's devices, capabilities, methods and labware, a line each. With
        device_ids, those devices' capabilities with their arguments, and their sites."""
    def list_devices(self, device_class: str | None = ...) -> list[DeviceSummary]:
        """List devices with their state. describe_lab is shorter, and says more."""
    def describe_device(self, device_id: str) -> DeviceDescriptor:
        """Get all of a device's schemas. It is long: prefer describe_lab with device_ids."""
    def search_capabilities(self, query: str, limit: int = ...) -> CapabilityMatches:
        """Find capabilities and methods by words, such as 'heat plate', best first."""
    def describe_capability(
        self, device_id: str | None = ..., *, capability_id: str
    ) -> CapabilityAccount:
        """Get one capability's arguments, with their units and limits, its notes and conditions."""
    def get_device_state(self, device_id: str) -> DeviceState:
        """Get whether a device is idle, busy, unavailable or needs_attention, and its latest
        observation. It never touches the instrument."""
    def inspect_device(self, device_id: str) -> DeviceAccount:
        """Find out why a device cannot be used: its e-stop latch, interlocks and remaining
        budgets, and what a human operator must do next."""
    def inspect_devices(self) -> DeviceAccounts:
        """Get what inspect_device gives, for every device. It starts no simulated device."""
    def list_observations(self, device_id: str) -> Observations:
        """List the numbers that a device has observed lately, oldest first. They are kept in
        memory, and only since its driver was loaded."""
    def check_execution(self, request: ExecutionRequest | Mapping[str, Any]) -> Prediction:
        """Dry-run a request. Gives the refusal that submit_execution would, or else the
        effective arguments, steps and duration, with blockers (busy, not enabled, e-stop,
        approval) listed apart. Nothing moves and nothing is spent."""
    def submit_execution(
        self,
        request: ExecutionRequest | Mapping[str, Any],
        wait_s: float = ...,
        preview_id: str | None = ...,
    ) -> ExecutionRecord:
        """Start a run of one capability. Always give a new idempotency_key, and if the reply is
        lost send the same request again: you get the same run, never a second one. Set wait_s
        to get the outcome (or wait for an approval) in this call. ok:true only means
        accepted: read data.status. A refusal means that nothing was sent."""
    def get_execution(self, run_id: str, wait_s: float = ...) -> ExecutionRecord:
        """Get a run's status, progress and result; use wait_s instead of polling. Final
        statuses: succeeded, failed, cancelled, unknown. After unknown the work may or may not
        have happened: do not submit it again, and ask the operator to resolve it."""
    def cancel_execution(self, run_id: str) -> ExecutionRecord:
        """Ask a run to end in an orderly way. It has stopped only once its status is cancelled,
        and it may still succeed. If there is danger, use emergency_stop."""
    def confirm_run(
        self, run_id: str, number: int | None = ..., note: str | None = ...
    ) -> ExecutionRecord:
        """Say that what a run's progress.operator_step asks has been done, so that it goes on."""
    def list_executions(
        self,
        device_id: str | None = ...,
        status: Literal[
            "accepted", "cancel_requested", "cancelled", "failed", "running", "succeeded", "unknown"
        ]
        | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> RunPage:
        """List runs, newest first, including those of earlier conversations. Pass next_cursor as
        cursor for older ones."""
    def search_executions(
        self,
        device_id: str | None = ...,
        status: Literal[
            "accepted", "cancel_requested", "cancelled", "failed", "running", "succeeded", "unknown"
        ]
        | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
        query: str = ...,
        since: str | None = ...,
        until: str | None = ...,
    ) -> RunsFound:
        """List the runs, newest first, that have every whole word of the query in their device,
        capability, submitter, labware ids or the start of their arguments. A run's id, or its
        first eight characters, finds that run. The name, address, barcode or id of labware
        finds just the runs that used it."""
    def inspect_execution(self, run_id: str) -> RunAccount:
        """Get a run with the status of each of its steps, its deadline, and who submitted and
        approved it."""
    def list_events(
        self, after: int | None = ..., limit: int = ..., wait_s: float = ...
    ) -> EventPage:
        """List the events that follow the id `after`, oldest first, waiting up to wait_s for
        one. Without `after`, list the latest."""
    def call_driver_tool(self, name: str, arguments: Mapping[str, Any] = ...) -> ToolAnswer:
        """Call a tool that the driver of a simulated device adds, and that MCP offers under its
        own name. One that is not read-only needs the agent role. It starts no run."""
    def list_containers(
        self,
        device_id: str | None = ...,
        unloaded: bool = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> LabwarePage:
        """List labware with its contents as plate maps (A1:H6 is a rectangle of wells). Volumes
        are bookkeeping, not measurements."""
    def get_container(
        self, container_id: str, cursor: str | None = ..., attributes: bool = ...
    ) -> ContainerView:
        """Get labware, or one well with all its samples, by id, barcode or address
        (DEVICE/LABWARE/A1). Only an operator can free an uncertain one."""
    def trace_sample(
        self,
        container_id: str | None = ...,
        sample_id: str | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> Trace:
        """With container_id: its history, newest first, and upstream where its contents came
        from. With sample_id: where the sample went, and the locations that still have it."""
    def list_transfers(self, limit: int = ..., cursor: str | None = ...) -> TransferPage:
        """List every transfer of liquid from well to well, newest first."""
    def list_decks(self) -> Decks:
        """List each device's sites. A device with none holds labware by name alone."""
    def list_labware_types(self, device_id: str | None = ..., words: str = ...) -> LabwareTypes:
        """List the types of labware that the lab knows, as a device has them if one is named.
        With words, list those that match them all."""
    @overload
    def load_labware(
        self, items: Sequence[Load | Mapping[str, Any]], note: str | None = ...
    ) -> Amended:
        """Put new labware on a device, with its contents. Each load gets a new permanent id."""
    @overload
    def load_labware(
        self,
        *,
        volume_ul: float | None = ...,
        samples: Sequence[Sample | Mapping[str, Any]] | None = ...,
        sample: str | None = ...,
        concentration: float | None = ...,
        unit: str | None = ...,
        simulated_concentration: float | None = ...,
        phase: Literal["beads", "dissolved", "surface"] | None = ...,
        amount_ul: float | None = ...,
        tip: bool | None = ...,
        wells: Mapping[str, Contents | Mapping[str, Any]] = ...,
        lid: str | None = ...,
        barcode: str | None = ...,
        type: str,
        site: str | None = ...,
        dead_ul: float | None = ...,
        device_id: str,
        name: str,
        replace: bool = ...,
        note: str | None = ...,
    ) -> Amended:
        """Put new labware on a device, with its contents. Each load gets a new permanent id."""
    @overload
    def move_labware(
        self, items: Sequence[Move | Mapping[str, Any]], note: str | None = ...
    ) -> Amended:
        """Record that labware is now on a device. It also brings back labware that was unloaded."""
    @overload
    def move_labware(
        self,
        *,
        container_id: str,
        device_id: str,
        site: str | None = ...,
        name: str | None = ...,
        note: str | None = ...,
    ) -> Amended:
        """Record that labware is now on a device. It also brings back labware that was unloaded."""
    @overload
    def unload_labware(
        self, items: Sequence[Unload | Mapping[str, Any]], note: str | None = ...
    ) -> Amended:
        """Take labware off its device, or, given a device's id, all that is on it. Its history
        stays."""
    @overload
    def unload_labware(self, *, container_id: str, note: str | None = ...) -> Amended:
        """Take labware off its device, or, given a device's id, all that is on it. Its history
        stays."""
    @overload
    def set_container(self, items: Sequence[Correction | Mapping[str, Any]], note: str) -> Amended:
        """Say what a container really holds, or refill tips. What you state is no longer
        uncertain. With usable=true, work that fits both of its possible states may use an
        uncertain well."""
    @overload
    def set_container(
        self,
        *,
        volume_ul: float | None = ...,
        samples: Sequence[Sample | Mapping[str, Any]] | None = ...,
        sample: str | None = ...,
        concentration: float | None = ...,
        unit: str | None = ...,
        simulated_concentration: float | None = ...,
        phase: Literal["beads", "dissolved", "surface"] | None = ...,
        amount_ul: float | None = ...,
        tip: bool | None = ...,
        wells: Mapping[str, Contents | Mapping[str, Any]] = ...,
        lid: str | None = ...,
        barcode: str | None = ...,
        container_id: str,
        expected_revision: int | None = ...,
        usable: bool | None = ...,
        cleaned: bool = ...,
        returned: bool = ...,
        in_wells: str | None = ...,
        keep_known: bool = ...,
        note: str,
    ) -> Amended:
        """Say what a container really holds, or refill tips. What you state is no longer
        uncertain. With usable=true, work that fits both of its possible states may use an
        uncertain well."""
    def check_contents(
        self,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        name: str = ...,
        container_id: str | None = ...,
        layout: str | None = ...,
        concentration_unit: str | None = ...,
        volume_ul: float | None = ...,
        measured: bool = ...,
    ) -> Imported:
        """Read the text of a sample sheet or plate map, and show what importing it would change."""
    def import_contents(
        self,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        name: str = ...,
        container_id: str | None = ...,
        layout: str | None = ...,
        concentration_unit: str | None = ...,
        volume_ul: float | None = ...,
        measured: bool = ...,
        note: str | None = ...,
        preview_id: str | None = ...,
    ) -> Imported:
        """Say what wells hold with the text of a sample sheet or plate map. With measured=true,
        its concentrations are another instrument's measurements."""
    def search_labware(
        self, query: str = ..., unloaded: bool = ..., limit: int = ..., cursor: str | None = ...
    ) -> FoundLabwarePage:
        """Find labware, loaded or not, by its id or any part of its name or barcode. Exact
        matches come first, then what is loaded, and then the newest."""
    def search_samples(
        self, query: str = ..., limit: int = ..., cursor: str | None = ...
    ) -> FoundSamples:
        """Find samples that were ever entered, by any part of their ids. An exact match is
        first."""
    def locate_sample(
        self, sample_id: str, limit: int = ..., cursor: str | None = ...
    ) -> Whereabouts:
        """List and count the wells that hold a sample now, and those that have a trace of it."""
    def check_plan(self, plan: Plan | Mapping[str, Any], limit: int = ...) -> PlanForecast:
        """Rehearse a plan, changing nothing: its problems by step, the tips and liquids that it
        needs, final volumes and schedule. A step is {device_id, capability_id, arguments},
        {method, arguments} (see list_methods), {wait_s}, {repeat}, {assume} (samples bind or
        elute), {quantify} (the reading before it), {normalise}, {pool}, or {manual: what a
        person must do} with optional move, load, unload or set, as in move: {container_id,
        device_id}. Each follows the one before, unless `after` lists the ids that it follows
        ([] for none); within_s is how soon it must start."""
    def submit_plan(
        self,
        plan: Plan | Mapping[str, Any],
        idempotency_key: str | None = ...,
        wait_s: float = ...,
        preview_id: str | None = ...,
    ) -> PlanAccount:
        """Run a whole experiment as one plan, written as for check_plan. It is rehearsed first,
        and waits for busy devices. Once it has ended, the reply has its results. If it is
        paused or waiting, follow operator_must, and do not submit it again. Over MCP, a check
        or a refusal gives a draft_id to send in place of the plan, with any `changes` by step
        id or number: {"2/arguments/moves/0/volume": 5, "3": null, "3+": STEP_TO_ADD_AFTER_3}."""
    def check_worklist(
        self,
        device_id: str,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        layout: str | None = ...,
        robot: Literal["evo", "fluent"] | None = ...,
        options: Mapping[str, Any] | None = ...,
        limit: int = ...,
    ) -> WorklistCheck:
        """Read and rehearse the text of a pick list (CSV, Echo, Opentrons, Tecan gwl) for a
        liquid handler. If it has no unit, ask the user; never guess. `map` gives the labware
        for the file's names or slots, or for source, target or diluent. `columns` is {role:
        heading}."""
    def submit_worklist(
        self,
        device_id: str,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        layout: str | None = ...,
        robot: Literal["evo", "fluent"] | None = ...,
        options: Mapping[str, Any] | None = ...,
        name: str = ...,
        again: bool = ...,
        idempotency_key: str | None = ...,
        wait_s: float = ...,
        preview_id: str | None = ...,
    ) -> PlanAccount:
        """Run a pick list as a plan. It reads the columns Source Plate, Source Well, Destination
        Plate, Destination Well and Volume (uL), and optionally Diluent Volume (uL), Mix
        After, Source Height, Dispense Height and Pause (s). `options` are transfer_many's.
        Moves already made on this labware are refused unless `again`."""
    def get_plan(
        self, plan_id: str, wait_s: float = ..., limit: int = ..., cursor: str | None = ...
    ) -> PlanAccount:
        """Get a plan's status, time remaining, steps and, once it has ended (succeeded or
        cancelled), results. Use wait_s instead of polling. Pass on any caveat."""
    def list_plan_steps(self, plan_id: str, step_ids: Collection[str]) -> PlanSteps:
        """Get steps of a plan as its author wrote them, by their ids. An unknown id is left out."""
    def list_plans(self, limit: int = ..., cursor: str | None = ...) -> PlanPage:
        """List plans, newest first."""
    def search_plans(
        self, limit: int = ..., cursor: str | None = ..., query: str = ..., unended: bool = ...
    ) -> PlanPage:
        """List the plans, newest first, that have the query in their id, name or submitter. With
        `unended`, leave out those that have ended."""
    def pause_plan(self, plan_id: str) -> PlanAccount:
        """Let a plan's runs in flight finish, and start no more. Only an operator can resume it."""
    def cancel_plan(self, plan_id: str) -> PlanAccount:
        """End a plan for good. Its runs in flight are cancelled if they can be, and otherwise
        finish."""
    def confirm_step(
        self, plan_id: str, step_id: str | None = ..., note: str | None = ..., wait_s: float = ...
    ) -> PlanAccount:
        """Say that you have done a manual step. What it changes is entered in the ledger."""
    def check_resume(
        self,
        plan_id: str,
        choice: Literal["abort", "done", "retry", "skip"] | None = ...,
        step_id: str | None = ...,
        limit: int = ...,
    ) -> ResumePreview:
        """Preview a resume, changing nothing: the moves that it would make and leave out, what
        done would enter in the ledger, and the settings that have been lost."""
    def resume_plan(
        self,
        plan_id: str,
        choice: Literal["abort", "done", "retry", "skip"] | None = ...,
        step_id: str | None = ...,
        note: str | None = ...,
        wait_s: float = ...,
        accept: str | None = ...,
    ) -> PlanAccount:
        """Go on with a paused plan, after rehearsing the rest. The choice is for the steps in
        trouble, or the one named: retry does only what did not happen, and done enters in the
        ledger what you did by hand. If it would leave out more than was asked, it is refused
        with a preview, whose id you then give as `accept`."""
    def inspect_plan(self, plan_id: str) -> PlanTimeline:
        """Get when each step of a plan was made or is expected, with its window, what holds it
        up, and when a person is next needed."""
    def list_methods(self, name: str | None = ..., in_full: bool = ...) -> MethodAccounts:
        """List the lab's ready-made protocols. With a name, get that one's arguments and an
        example. Run it with submit_plan, as the step {method, arguments}."""
    def list_lab_protocols(self) -> LabProtocols:
        """List the protocols in the lab's folder, and the devices that take protocols."""
    def check_protocol(
        self,
        device_id: str,
        protocol: Protocol | Mapping[str, Any] | str,
        parameters: Mapping[str, bool | int | float | str] = ...,
    ) -> ProtocolCheck:
        """Hand in a protocol's files, and rehearse it. Gives its problems, moves and loading
        list, and the request that runs exactly these files. Nothing moves."""
    def load_for_protocol(
        self,
        loading: Sequence[Load | Mapping[str, Any]],
        labware_types: Sequence[LabwareType | Mapping[str, Any]] = ...,
        note: str | None = ...,
        preview_id: str | None = ...,
    ) -> Amended:
        """Say that a protocol's loading list has been put on the deck, with its custom labware."""
    def review_protocol(
        self, device_id: str, sha256: str, withdraw: bool = ..., note: str | None = ...
    ) -> ProtocolReview:
        """Record your review of one version of a protocol, without which it does not run on
        hardware, or withdraw it, which cancels its run and pauses a plan that has its steps."""
    def list_readings(
        self,
        plan_id: str | None = ...,
        container_id: str | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> ReadingList:
        """List and count the runs that are readings of a plan or of labware, newest first."""
    def get_readings(
        self,
        plan_id: str | None = ...,
        run_id: str | None = ...,
        container_id: str | None = ...,
        wells: str | None = ...,
        cursor: str | None = ...,
    ) -> ReadingPage:
        """Get the readings of one plan, run or container: values or series by well, with the
        samples that were there, and any quantifications."""
    def quantify(
        self,
        samples: str,
        wells: str | None = ...,
        blanks: str | None = ...,
        standards: str | None = ...,
        fit: Literal["4pl", "line"] = ...,
        factor: float | None = ...,
        unit: str | None = ...,
        sources: Literal["all", "none", "unread"] = ...,
        *,
        run_id: str,
    ) -> Quantification:
        """Turn a reading into the concentrations of `samples` (such as dna-*), and book them as
        measured, also where aliquots came from. Give `standards`, or a `factor` in `unit` per
        AU per cm. `standards` and `blanks` are wells or sample patterns."""
    def get_attachment(self, run_id: str, name: str, offset: int = ...) -> AttachmentPart:
        """Get a file that a run lists in result.attachments."""
    def list_records(
        self,
        table: Literal["corrections", "events", "plates", "readings", "runs", "steps", "transfers"],
        since: str | None = ...,
        until: str | None = ...,
        plan_id: str | None = ...,
        device_id: str | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> RecordPage:
        """List the rows of an export, with labware and samples as they were at the time. Both
        times are included. A page may be short or empty, and still have a next_cursor."""
    def emergency_stop(self, device_id: str | None = ..., reason: str | None = ...) -> Stopped:
        """Stop one device now, or all if device_id is left out. Use it whenever something seems
        unsafe. The stop latches, and only an operator can reset it. Where confirmed is false
        the device may still be moving: tell the user at once."""
    def simulate_operator(self, action: str, arguments: Mapping[str, Any] = ...) -> Simulated:
        """This lab has no hardware, so you may stand in for the human operator. It is recorded
        as simulated."""
    def reset_device(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Lift a device's e-stop latch. It resumes nothing. Where software cannot confirm the
        stop, the note attests that you have checked."""
    def resolve_execution(
        self,
        run_id: str,
        outcome: Literal["completed", "not_performed", "partial", "undetermined"],
        note: str,
        corrections: Sequence[Correction | Mapping[str, Any]] = ...,
    ) -> ExecutionRecord:
        """Record what happened in a finished run that holds its device, and release the device.
        `completed` and `not_performed` settle the containers of the step in doubt; otherwise
        they stay uncertain unless `corrections` states them. Where software cannot confirm
        that hardware has stopped, the note attests it."""
    def enable_device(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Record your review of a hardware device's driver code and settings, and open it, which
        may move it. A latched or held device needs a note that attests that this is safe."""
    def disable_device(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Close a hardware device, and keep it closed until it is enabled again."""
    def restart_worker(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Kill a device's worker, and any left by an earlier server, and load its driver afresh.
        A run in flight is sent the native stop first, and ends unknown if it does not finish."""
    def list_approvals(self) -> Approvals:
        """List the requests for approval that have been neither used nor outlived, oldest first."""
    def get_approval(self, approval_id: str) -> Approval:
        """Get a request for approval, with its effects predicted afresh, or what became of it."""
    def approve(
        self, approval_id: str, note: str | None = ..., prediction: str | None = ...
    ) -> Approval:
        """Let the caller who asked submit that exact request, once, for as long as its effects
        are as predicted. Given the `prediction` that you saw, it is refused if they have
        changed."""
    def deny(self, approval_id: str, note: str | None = ...) -> Approval:
        """Refuse a request for approval, or withdraw an approval that has not been used."""
    def list_needs(self) -> Needs:
        """List what needs a person now, the most urgent first. In a fleet it includes what the
        other benches last reported."""
    def settle(self, device_id: str, idempotency_key: str) -> Settled:
        """After outcome_unknown: get the run or plan that the key started, or else void the key
        so that it never can. For a plan, name any of its devices."""
    def list_benches(self) -> Benches:
        """Say whether this bench is in its fleet, and list the others with when each was last
        seen."""
    def forget_bench(self, bench: str) -> Benches:
        """Take a bench that has gone for good out of the fleet's directory, and free its name."""
    def describe_caller(self) -> Caller:
        """Get your own name and role."""
    def create_sign_in_link(self) -> SignInLink:
        """Make a link that signs one browser in to the console as you. Its path follows the
        lab's URL."""
    def create_token(self, name: str, role: Literal["agent", "operator", "viewer"]) -> NewToken:
        """Make a token. Its secret is shown this once."""
    def list_tokens(self) -> Tokens:
        """List the tokens in use."""
    def revoke_token(self, name: str) -> Token:
        """Revoke a token, for open connections too."""
    def reload(self) -> Reloaded:
        """Read lab.toml again, and reopen the devices that changed and are idle. A bad file
        changes nothing."""
    def shutdown(self, now: bool = ...) -> ShuttingDown:
        """Refuse new work, and end the server once active runs finish. With `now`, stop them
        first."""

class AsyncOperations:
    async def describe_lab(
        self, device_ids: Sequence[str] = ..., cursor: str | None = ...
    ) -> LabOverview:
        """Start here: the lab's devices, capabilities, methods and labware, a line each. With
        device_ids, those devices' capabilities with their arguments, and their sites."""
    async def list_devices(self, device_class: str | None = ...) -> list[DeviceSummary]:
        """List devices with their state. describe_lab is shorter, and says more."""
    async def describe_device(self, device_id: str) -> DeviceDescriptor:
        """Get all of a device's schemas. It is long: prefer describe_lab with device_ids."""
    async def search_capabilities(self, query: str, limit: int = ...) -> CapabilityMatches:
        """Find capabilities and methods by words, such as 'heat plate', best first."""
    async def describe_capability(
        self, device_id: str | None = ..., *, capability_id: str
    ) -> CapabilityAccount:
        """Get one capability's arguments, with their units and limits, its notes and conditions."""
    async def get_device_state(self, device_id: str) -> DeviceState:
        """Get whether a device is idle, busy, unavailable or needs_attention, and its latest
        observation. It never touches the instrument."""
    async def inspect_device(self, device_id: str) -> DeviceAccount:
        """Find out why a device cannot be used: its e-stop latch, interlocks and remaining
        budgets, and what a human operator must do next."""
    async def inspect_devices(self) -> DeviceAccounts:
        """Get what inspect_device gives, for every device. It starts no simulated device."""
    async def list_observations(self, device_id: str) -> Observations:
        """List the numbers that a device has observed lately, oldest first. They are kept in
        memory, and only since its driver was loaded."""
    async def check_execution(self, request: ExecutionRequest | Mapping[str, Any]) -> Prediction:
        """Dry-run a request. Gives the refusal that submit_execution would, or else the
        effective arguments, steps and duration, with blockers (busy, not enabled, e-stop,
        approval) listed apart. Nothing moves and nothing is spent."""
    async def submit_execution(
        self,
        request: ExecutionRequest | Mapping[str, Any],
        wait_s: float = ...,
        preview_id: str | None = ...,
    ) -> ExecutionRecord:
        """Start a run of one capability. Always give a new idempotency_key, and if the reply is
        lost send the same request again: you get the same run, never a second one. Set wait_s
        to get the outcome (or wait for an approval) in this call. ok:true only means
        accepted: read data.status. A refusal means that nothing was sent."""
    async def get_execution(self, run_id: str, wait_s: float = ...) -> ExecutionRecord:
        """Get a run's status, progress and result; use wait_s instead of polling. Final
        statuses: succeeded, failed, cancelled, unknown. After unknown the work may or may not
        have happened: do not submit it again, and ask the operator to resolve it."""
    async def cancel_execution(self, run_id: str) -> ExecutionRecord:
        """Ask a run to end in an orderly way. It has stopped only once its status is cancelled,
        and it may still succeed. If there is danger, use emergency_stop."""
    async def confirm_run(
        self, run_id: str, number: int | None = ..., note: str | None = ...
    ) -> ExecutionRecord:
        """Say that what a run's progress.operator_step asks has been done, so that it goes on."""
    async def list_executions(
        self,
        device_id: str | None = ...,
        status: Literal[
            "accepted", "cancel_requested", "cancelled", "failed", "running", "succeeded", "unknown"
        ]
        | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> RunPage:
        """List runs, newest first, including those of earlier conversations. Pass next_cursor as
        cursor for older ones."""
    async def search_executions(
        self,
        device_id: str | None = ...,
        status: Literal[
            "accepted", "cancel_requested", "cancelled", "failed", "running", "succeeded", "unknown"
        ]
        | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
        query: str = ...,
        since: str | None = ...,
        until: str | None = ...,
    ) -> RunsFound:
        """List the runs, newest first, that have every whole word of the query in their device,
        capability, submitter, labware ids or the start of their arguments. A run's id, or its
        first eight characters, finds that run. The name, address, barcode or id of labware
        finds just the runs that used it."""
    async def inspect_execution(self, run_id: str) -> RunAccount:
        """Get a run with the status of each of its steps, its deadline, and who submitted and
        approved it."""
    async def list_events(
        self, after: int | None = ..., limit: int = ..., wait_s: float = ...
    ) -> EventPage:
        """List the events that follow the id `after`, oldest first, waiting up to wait_s for
        one. Without `after`, list the latest."""
    async def call_driver_tool(self, name: str, arguments: Mapping[str, Any] = ...) -> ToolAnswer:
        """Call a tool that the driver of a simulated device adds, and that MCP offers under its
        own name. One that is not read-only needs the agent role. It starts no run."""
    async def list_containers(
        self,
        device_id: str | None = ...,
        unloaded: bool = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> LabwarePage:
        """List labware with its contents as plate maps (A1:H6 is a rectangle of wells). Volumes
        are bookkeeping, not measurements."""
    async def get_container(
        self, container_id: str, cursor: str | None = ..., attributes: bool = ...
    ) -> ContainerView:
        """Get labware, or one well with all its samples, by id, barcode or address
        (DEVICE/LABWARE/A1). Only an operator can free an uncertain one."""
    async def trace_sample(
        self,
        container_id: str | None = ...,
        sample_id: str | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> Trace:
        """With container_id: its history, newest first, and upstream where its contents came
        from. With sample_id: where the sample went, and the locations that still have it."""
    async def list_transfers(self, limit: int = ..., cursor: str | None = ...) -> TransferPage:
        """List every transfer of liquid from well to well, newest first."""
    async def list_decks(self) -> Decks:
        """List each device's sites. A device with none holds labware by name alone."""
    async def list_labware_types(
        self, device_id: str | None = ..., words: str = ...
    ) -> LabwareTypes:
        """List the types of labware that the lab knows, as a device has them if one is named.
        With words, list those that match them all."""
    @overload
    async def load_labware(
        self, items: Sequence[Load | Mapping[str, Any]], note: str | None = ...
    ) -> Amended:
        """Put new labware on a device, with its contents. Each load gets a new permanent id."""
    @overload
    async def load_labware(
        self,
        *,
        volume_ul: float | None = ...,
        samples: Sequence[Sample | Mapping[str, Any]] | None = ...,
        sample: str | None = ...,
        concentration: float | None = ...,
        unit: str | None = ...,
        simulated_concentration: float | None = ...,
        phase: Literal["beads", "dissolved", "surface"] | None = ...,
        amount_ul: float | None = ...,
        tip: bool | None = ...,
        wells: Mapping[str, Contents | Mapping[str, Any]] = ...,
        lid: str | None = ...,
        barcode: str | None = ...,
        type: str,
        site: str | None = ...,
        dead_ul: float | None = ...,
        device_id: str,
        name: str,
        replace: bool = ...,
        note: str | None = ...,
    ) -> Amended:
        """Put new labware on a device, with its contents. Each load gets a new permanent id."""
    @overload
    async def move_labware(
        self, items: Sequence[Move | Mapping[str, Any]], note: str | None = ...
    ) -> Amended:
        """Record that labware is now on a device. It also brings back labware that was unloaded."""
    @overload
    async def move_labware(
        self,
        *,
        container_id: str,
        device_id: str,
        site: str | None = ...,
        name: str | None = ...,
        note: str | None = ...,
    ) -> Amended:
        """Record that labware is now on a device. It also brings back labware that was unloaded."""
    @overload
    async def unload_labware(
        self, items: Sequence[Unload | Mapping[str, Any]], note: str | None = ...
    ) -> Amended:
        """Take labware off its device, or, given a device's id, all that is on it. Its history
        stays."""
    @overload
    async def unload_labware(self, *, container_id: str, note: str | None = ...) -> Amended:
        """Take labware off its device, or, given a device's id, all that is on it. Its history
        stays."""
    @overload
    async def set_container(
        self, items: Sequence[Correction | Mapping[str, Any]], note: str
    ) -> Amended:
        """Say what a container really holds, or refill tips. What you state is no longer
        uncertain. With usable=true, work that fits both of its possible states may use an
        uncertain well."""
    @overload
    async def set_container(
        self,
        *,
        volume_ul: float | None = ...,
        samples: Sequence[Sample | Mapping[str, Any]] | None = ...,
        sample: str | None = ...,
        concentration: float | None = ...,
        unit: str | None = ...,
        simulated_concentration: float | None = ...,
        phase: Literal["beads", "dissolved", "surface"] | None = ...,
        amount_ul: float | None = ...,
        tip: bool | None = ...,
        wells: Mapping[str, Contents | Mapping[str, Any]] = ...,
        lid: str | None = ...,
        barcode: str | None = ...,
        container_id: str,
        expected_revision: int | None = ...,
        usable: bool | None = ...,
        cleaned: bool = ...,
        returned: bool = ...,
        in_wells: str | None = ...,
        keep_known: bool = ...,
        note: str,
    ) -> Amended:
        """Say what a container really holds, or refill tips. What you state is no longer
        uncertain. With usable=true, work that fits both of its possible states may use an
        uncertain well."""
    async def check_contents(
        self,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        name: str = ...,
        container_id: str | None = ...,
        layout: str | None = ...,
        concentration_unit: str | None = ...,
        volume_ul: float | None = ...,
        measured: bool = ...,
    ) -> Imported:
        """Read the text of a sample sheet or plate map, and show what importing it would change."""
    async def import_contents(
        self,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        name: str = ...,
        container_id: str | None = ...,
        layout: str | None = ...,
        concentration_unit: str | None = ...,
        volume_ul: float | None = ...,
        measured: bool = ...,
        note: str | None = ...,
        preview_id: str | None = ...,
    ) -> Imported:
        """Say what wells hold with the text of a sample sheet or plate map. With measured=true,
        its concentrations are another instrument's measurements."""
    async def search_labware(
        self, query: str = ..., unloaded: bool = ..., limit: int = ..., cursor: str | None = ...
    ) -> FoundLabwarePage:
        """Find labware, loaded or not, by its id or any part of its name or barcode. Exact
        matches come first, then what is loaded, and then the newest."""
    async def search_samples(
        self, query: str = ..., limit: int = ..., cursor: str | None = ...
    ) -> FoundSamples:
        """Find samples that were ever entered, by any part of their ids. An exact match is
        first."""
    async def locate_sample(
        self, sample_id: str, limit: int = ..., cursor: str | None = ...
    ) -> Whereabouts:
        """List and count the wells that hold a sample now, and those that have a trace of it."""
    async def check_plan(self, plan: Plan | Mapping[str, Any], limit: int = ...) -> PlanForecast:
        """Rehearse a plan, changing nothing: its problems by step, the tips and liquids that it
        needs, final volumes and schedule. A step is {device_id, capability_id, arguments},
        {method, arguments} (see list_methods), {wait_s}, {repeat}, {assume} (samples bind or
        elute), {quantify} (the reading before it), {normalise}, {pool}, or {manual: what a
        person must do} with optional move, load, unload or set, as in move: {container_id,
        device_id}. Each follows the one before, unless `after` lists the ids that it follows
        ([] for none); within_s is how soon it must start."""
    async def submit_plan(
        self,
        plan: Plan | Mapping[str, Any],
        idempotency_key: str | None = ...,
        wait_s: float = ...,
        preview_id: str | None = ...,
    ) -> PlanAccount:
        """Run a whole experiment as one plan, written as for check_plan. It is rehearsed first,
        and waits for busy devices. Once it has ended, the reply has its results. If it is
        paused or waiting, follow operator_must, and do not submit it again. Over MCP, a check
        or a refusal gives a draft_id to send in place of the plan, with any `changes` by step
        id or number: {"2/arguments/moves/0/volume": 5, "3": null, "3+": STEP_TO_ADD_AFTER_3}."""
    async def check_worklist(
        self,
        device_id: str,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        layout: str | None = ...,
        robot: Literal["evo", "fluent"] | None = ...,
        options: Mapping[str, Any] | None = ...,
        limit: int = ...,
    ) -> WorklistCheck:
        """Read and rehearse the text of a pick list (CSV, Echo, Opentrons, Tecan gwl) for a
        liquid handler. If it has no unit, ask the user; never guess. `map` gives the labware
        for the file's names or slots, or for source, target or diluent. `columns` is {role:
        heading}."""
    async def submit_worklist(
        self,
        device_id: str,
        text: str,
        unit: str | None = ...,
        map: Mapping[str, str] = ...,
        ignore: Sequence[str] = ...,
        keep: Sequence[str] = ...,
        well_order: Literal["columns", "rows"] | None = ...,
        decimal_mark: Literal[",", "."] | None = ...,
        columns: Mapping[str, str] = ...,
        layout: str | None = ...,
        robot: Literal["evo", "fluent"] | None = ...,
        options: Mapping[str, Any] | None = ...,
        name: str = ...,
        again: bool = ...,
        idempotency_key: str | None = ...,
        wait_s: float = ...,
        preview_id: str | None = ...,
    ) -> PlanAccount:
        """Run a pick list as a plan. It reads the columns Source Plate, Source Well, Destination
        Plate, Destination Well and Volume (uL), and optionally Diluent Volume (uL), Mix
        After, Source Height, Dispense Height and Pause (s). `options` are transfer_many's.
        Moves already made on this labware are refused unless `again`."""
    async def get_plan(
        self, plan_id: str, wait_s: float = ..., limit: int = ..., cursor: str | None = ...
    ) -> PlanAccount:
        """Get a plan's status, time remaining, steps and, once it has ended (succeeded or
        cancelled), results. Use wait_s instead of polling. Pass on any caveat."""
    async def list_plan_steps(self, plan_id: str, step_ids: Collection[str]) -> PlanSteps:
        """Get steps of a plan as its author wrote them, by their ids. An unknown id is left out."""
    async def list_plans(self, limit: int = ..., cursor: str | None = ...) -> PlanPage:
        """List plans, newest first."""
    async def search_plans(
        self, limit: int = ..., cursor: str | None = ..., query: str = ..., unended: bool = ...
    ) -> PlanPage:
        """List the plans, newest first, that have the query in their id, name or submitter. With
        `unended`, leave out those that have ended."""
    async def pause_plan(self, plan_id: str) -> PlanAccount:
        """Let a plan's runs in flight finish, and start no more. Only an operator can resume it."""
    async def cancel_plan(self, plan_id: str) -> PlanAccount:
        """End a plan for good. Its runs in flight are cancelled if they can be, and otherwise
        finish."""
    async def confirm_step(
        self, plan_id: str, step_id: str | None = ..., note: str | None = ..., wait_s: float = ...
    ) -> PlanAccount:
        """Say that you have done a manual step. What it changes is entered in the ledger."""
    async def check_resume(
        self,
        plan_id: str,
        choice: Literal["abort", "done", "retry", "skip"] | None = ...,
        step_id: str | None = ...,
        limit: int = ...,
    ) -> ResumePreview:
        """Preview a resume, changing nothing: the moves that it would make and leave out, what
        done would enter in the ledger, and the settings that have been lost."""
    async def resume_plan(
        self,
        plan_id: str,
        choice: Literal["abort", "done", "retry", "skip"] | None = ...,
        step_id: str | None = ...,
        note: str | None = ...,
        wait_s: float = ...,
        accept: str | None = ...,
    ) -> PlanAccount:
        """Go on with a paused plan, after rehearsing the rest. The choice is for the steps in
        trouble, or the one named: retry does only what did not happen, and done enters in the
        ledger what you did by hand. If it would leave out more than was asked, it is refused
        with a preview, whose id you then give as `accept`."""
    async def inspect_plan(self, plan_id: str) -> PlanTimeline:
        """Get when each step of a plan was made or is expected, with its window, what holds it
        up, and when a person is next needed."""
    async def list_methods(self, name: str | None = ..., in_full: bool = ...) -> MethodAccounts:
        """List the lab's ready-made protocols. With a name, get that one's arguments and an
        example. Run it with submit_plan, as the step {method, arguments}."""
    async def list_lab_protocols(self) -> LabProtocols:
        """List the protocols in the lab's folder, and the devices that take protocols."""
    async def check_protocol(
        self,
        device_id: str,
        protocol: Protocol | Mapping[str, Any] | str,
        parameters: Mapping[str, bool | int | float | str] = ...,
    ) -> ProtocolCheck:
        """Hand in a protocol's files, and rehearse it. Gives its problems, moves and loading
        list, and the request that runs exactly these files. Nothing moves."""
    async def load_for_protocol(
        self,
        loading: Sequence[Load | Mapping[str, Any]],
        labware_types: Sequence[LabwareType | Mapping[str, Any]] = ...,
        note: str | None = ...,
        preview_id: str | None = ...,
    ) -> Amended:
        """Say that a protocol's loading list has been put on the deck, with its custom labware."""
    async def review_protocol(
        self, device_id: str, sha256: str, withdraw: bool = ..., note: str | None = ...
    ) -> ProtocolReview:
        """Record your review of one version of a protocol, without which it does not run on
        hardware, or withdraw it, which cancels its run and pauses a plan that has its steps."""
    async def list_readings(
        self,
        plan_id: str | None = ...,
        container_id: str | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> ReadingList:
        """List and count the runs that are readings of a plan or of labware, newest first."""
    async def get_readings(
        self,
        plan_id: str | None = ...,
        run_id: str | None = ...,
        container_id: str | None = ...,
        wells: str | None = ...,
        cursor: str | None = ...,
    ) -> ReadingPage:
        """Get the readings of one plan, run or container: values or series by well, with the
        samples that were there, and any quantifications."""
    async def quantify(
        self,
        samples: str,
        wells: str | None = ...,
        blanks: str | None = ...,
        standards: str | None = ...,
        fit: Literal["4pl", "line"] = ...,
        factor: float | None = ...,
        unit: str | None = ...,
        sources: Literal["all", "none", "unread"] = ...,
        *,
        run_id: str,
    ) -> Quantification:
        """Turn a reading into the concentrations of `samples` (such as dna-*), and book them as
        measured, also where aliquots came from. Give `standards`, or a `factor` in `unit` per
        AU per cm. `standards` and `blanks` are wells or sample patterns."""
    async def get_attachment(self, run_id: str, name: str, offset: int = ...) -> AttachmentPart:
        """Get a file that a run lists in result.attachments."""
    async def list_records(
        self,
        table: Literal["corrections", "events", "plates", "readings", "runs", "steps", "transfers"],
        since: str | None = ...,
        until: str | None = ...,
        plan_id: str | None = ...,
        device_id: str | None = ...,
        limit: int = ...,
        cursor: str | None = ...,
    ) -> RecordPage:
        """List the rows of an export, with labware and samples as they were at the time. Both
        times are included. A page may be short or empty, and still have a next_cursor."""
    async def emergency_stop(
        self, device_id: str | None = ..., reason: str | None = ...
    ) -> Stopped:
        """Stop one device now, or all if device_id is left out. Use it whenever something seems
        unsafe. The stop latches, and only an operator can reset it. Where confirmed is false
        the device may still be moving: tell the user at once."""
    async def simulate_operator(self, action: str, arguments: Mapping[str, Any] = ...) -> Simulated:
        """This lab has no hardware, so you may stand in for the human operator. It is recorded
        as simulated."""
    async def reset_device(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Lift a device's e-stop latch. It resumes nothing. Where software cannot confirm the
        stop, the note attests that you have checked."""
    async def resolve_execution(
        self,
        run_id: str,
        outcome: Literal["completed", "not_performed", "partial", "undetermined"],
        note: str,
        corrections: Sequence[Correction | Mapping[str, Any]] = ...,
    ) -> ExecutionRecord:
        """Record what happened in a finished run that holds its device, and release the device.
        `completed` and `not_performed` settle the containers of the step in doubt; otherwise
        they stay uncertain unless `corrections` states them. Where software cannot confirm
        that hardware has stopped, the note attests it."""
    async def enable_device(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Record your review of a hardware device's driver code and settings, and open it, which
        may move it. A latched or held device needs a note that attests that this is safe."""
    async def disable_device(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Close a hardware device, and keep it closed until it is enabled again."""
    async def restart_worker(self, device_id: str, note: str | None = ...) -> DeviceAccount:
        """Kill a device's worker, and any left by an earlier server, and load its driver afresh.
        A run in flight is sent the native stop first, and ends unknown if it does not finish."""
    async def list_approvals(self) -> Approvals:
        """List the requests for approval that have been neither used nor outlived, oldest first."""
    async def get_approval(self, approval_id: str) -> Approval:
        """Get a request for approval, with its effects predicted afresh, or what became of it."""
    async def approve(
        self, approval_id: str, note: str | None = ..., prediction: str | None = ...
    ) -> Approval:
        """Let the caller who asked submit that exact request, once, for as long as its effects
        are as predicted. Given the `prediction` that you saw, it is refused if they have
        changed."""
    async def deny(self, approval_id: str, note: str | None = ...) -> Approval:
        """Refuse a request for approval, or withdraw an approval that has not been used."""
    async def list_needs(self) -> Needs:
        """List what needs a person now, the most urgent first. In a fleet it includes what the
        other benches last reported."""
    async def settle(self, device_id: str, idempotency_key: str) -> Settled:
        """After outcome_unknown: get the run or plan that the key started, or else void the key
        so that it never can. For a plan, name any of its devices."""
    async def list_benches(self) -> Benches:
        """Say whether this bench is in its fleet, and list the others with when each was last
        seen."""
    async def forget_bench(self, bench: str) -> Benches:
        """Take a bench that has gone for good out of the fleet's directory, and free its name."""
    async def describe_caller(self) -> Caller:
        """Get your own name and role."""
    async def create_sign_in_link(self) -> SignInLink:
        """Make a link that signs one browser in to the console as you. Its path follows the
        lab's URL."""
    async def create_token(
        self, name: str, role: Literal["agent", "operator", "viewer"]
    ) -> NewToken:
        """Make a token. Its secret is shown this once."""
    async def list_tokens(self) -> Tokens:
        """List the tokens in use."""
    async def revoke_token(self, name: str) -> Token:
        """Revoke a token, for open connections too."""
    async def reload(self) -> Reloaded:
        """Read lab.toml again, and reopen the devices that changed and are idle. A bad file
        changes nothing."""
    async def shutdown(self, now: bool = ...) -> ShuttingDown:
        """Refuse new work, and end the server once active runs finish. With `now`, stop them
        first."""

class Amended(TypedDict):
    labware: list[LabwareMap]
    count: int

class Approval(TypedDict):
    device_id: str
    capability_id: str
    arguments: dict[str, Any]
    effective_arguments: dict[str, Any]
    effects: list[Forecast]
    descriptor_revision: str
    risk: Literal["R0", "R1", "R2", "R3"]
    physical_execution: bool
    approval_id: str
    status: Literal["approved", "denied", "expired", "pending", "used"]
    requested_by: str
    requested_at: str
    expires_in_s: float
    decided_by: str | Any
    note: str | Any
    prediction: str
    problem: str | Any
    asked_again: bool
    run_id: str | Any
    plan_id: str | Any

class Approvals(TypedDict):
    approvals: list[Approval]

class Area(TypedDict):
    x_mm: float
    y_mm: float
    length_mm: float
    width_mm: float

Assumption = TypedDict(
    "Assumption",
    {
        "container_id": str,
        "wells": NotRequired[str | Any],
        "samples": str | list[str],
        "phase": Literal["beads", "dissolved", "surface"],
        "yield": NotRequired[float],
    },
)

class Attachment(TypedDict):
    name: str
    media_type: str
    size_bytes: int
    sha256: str

class AttachmentPart(TypedDict):
    attachment: Attachment
    simulated: bool
    next_offset: int | Any
    content_base64: str | Any

class Benches(TypedDict):
    bench: str | Any
    joined: bool
    fault: str | Any
    others: list[OtherBench]

class Blanks(TypedDict):
    wells: str
    samples: list[str]
    mean: float
    sd: NotRequired[float | Any]

class BudgetBalance(TypedDict):
    capability_id: str
    field: str
    max: float
    window_s: float
    remaining: float

class Caller(TypedDict):
    name: str
    role: Literal["agent", "operator", "viewer"]

class Capability(TypedDict):
    capability_id: str
    version: str
    description: str
    input_schema: dict[str, Any]
    result_schema: dict[str, Any]
    completion_criteria: str
    access_level: Literal["L1", "L2", "L3", "L4", "L5"] | Any
    defaults_policy: Literal["backend_resolved", "not_applied"]
    limitations: list[str]

class CapabilityAccount(TypedDict):
    device_id: str | Any
    execution_mode: Literal["hardware", "mock", "official_simulation", "schema_validation"] | Any
    descriptor_revision: str
    capability: Capability
    conditions: list[str]

class CapabilityMatch(TypedDict):
    capability_id: str
    summary: str
    kind: Literal["invoke", "read", "write"]
    execution_mode: Literal["hardware", "mock", "official_simulation", "schema_validation"]
    device_ids: list[str]
    device_count: int

class CapabilityMatches(TypedDict):
    capabilities: list[CapabilityMatch]
    total: int
    methods: NotRequired[list[MethodMatch]]

class ContainerView(TypedDict):
    container_id: str
    address: str | Any
    labware_id: str
    name: str
    well: str | Any
    type: LabwareType
    device_id: str | Any
    site: str | Any
    physical: bool
    barcode: str | Any
    loaded_at: str
    lid: Literal["closed", "open", "sealed"]
    container_status: str
    sample_status: str
    volume_ul: float
    capacity_ul: float | Any
    dead_ul: float
    samples: list[SampleView]
    traces: list[str]
    tip: bool | Any
    tip_used: bool
    contents: list[WellGroup]
    uncertain: bool
    doubt: Doubt | Any
    reserved_by: str | Any
    revision: int
    next_cursor: str | Any

class Content(TypedDict):
    volume_ul: NotRequired[float | Any]
    samples: NotRequired[list[SampleView]]
    more_samples: NotRequired[bool]
    tip: NotRequired[bool | Any]
    tip_used: NotRequired[bool]
    traces: NotRequired[list[str]]
    more_traces: NotRequired[bool]

class Contents(TypedDict):
    volume_ul: NotRequired[float | Any]
    samples: NotRequired[list[Sample] | Any]
    sample: NotRequired[str | Any]
    concentration: NotRequired[float | Any]
    unit: NotRequired[str | Any]
    simulated_concentration: NotRequired[float | Any]
    phase: NotRequired[Literal["beads", "dissolved", "surface"] | Any]
    amount_ul: NotRequired[float | Any]
    tip: NotRequired[bool | Any]

class Correction(TypedDict):
    volume_ul: NotRequired[float | Any]
    samples: NotRequired[list[Sample] | Any]
    sample: NotRequired[str | Any]
    concentration: NotRequired[float | Any]
    unit: NotRequired[str | Any]
    simulated_concentration: NotRequired[float | Any]
    phase: NotRequired[Literal["beads", "dissolved", "surface"] | Any]
    amount_ul: NotRequired[float | Any]
    tip: NotRequired[bool | Any]
    wells: NotRequired[dict[str, Contents]]
    lid: NotRequired[str | Any]
    barcode: NotRequired[str | Any]
    container_id: str
    expected_revision: NotRequired[int | Any]
    usable: NotRequired[bool | Any]
    cleaned: NotRequired[bool]
    returned: NotRequired[bool]
    in_wells: NotRequired[str | Any]
    keep_known: NotRequired[bool]

class Decks(TypedDict):
    sites: dict[str, list[Site]]
    taken: dict[str, list[str]]
    use_labware: list[str]

class DeviceAccount(TypedDict):
    state: DeviceState
    execution_mode: Literal["hardware", "mock", "official_simulation", "schema_validation"]
    risk: Literal["R0", "R1", "R2", "R3"]
    enabled: bool
    review: Review | Any
    opening_motion: str | Any
    physical_stop: str | Any
    latch: Latch | Any
    later_stops: list[Latch]
    stop: DeviceStop | Any
    interlocks: list[InterlockReading]
    budgets: list[BudgetBalance]
    observation_stale: bool
    state_revision: int
    operator_tasks: list[OperatorTask]
    operator_must: list[str]

class DeviceAccounts(TypedDict):
    devices: list[DeviceAccount]

class DeviceDescriptor(TypedDict):
    device_id: str
    model_id: str
    device_class: str
    display_name: str
    backend_id: str
    execution_mode: Literal["hardware", "mock", "official_simulation", "schema_validation"]
    physical_execution: bool
    cancellation_supported: bool
    provider: str | Any
    configuration_version: str | Any
    descriptor_revision: str
    state_schema: dict[str, Any] | Any
    schema_version: Literal["scp-lab.device-descriptor.v0.1"]
    capabilities: list[Capability]

class DeviceLeft(TypedDict):
    device_id: str
    outputs_on: list[str] | Any
    observation: Observation | Any

class DeviceState(TypedDict):
    available: bool
    availability_message: str | Any
    observation: Observation | Any
    schema_version: Literal["scp-lab.device-state.v0.1"]
    device_id: str
    state: Literal["busy", "idle", "needs_attention", "unavailable"]
    active_run_id: str | Any
    reported_at: str
    source: Literal["local_execution_runtime"]
    scope: Literal["this_server_process"]

class DeviceStop(TypedDict):
    device_id: str
    latched: bool
    confirmed: bool
    reason: str

class DeviceSummary(TypedDict):
    device_id: str
    model_id: str
    device_class: str
    display_name: str
    backend_id: str
    execution_mode: Literal["hardware", "mock", "official_simulation", "schema_validation"]
    physical_execution: bool
    cancellation_supported: bool
    provider: str | Any
    configuration_version: str | Any
    descriptor_revision: str
    state: DeviceState
    capability_count: int

class DiscardLiquid(TypedDict):
    effect: Literal["DiscardLiquid"]
    source: str
    volume_ul: Any
    magnet: NotRequired[bool]

class DiscardTip(TypedDict):
    effect: Literal["DiscardTip"]
    source: str

class Doubt(TypedDict):
    run_id: str
    step: str
    before: Any
    if_completed: Any
    other_outcomes: NotRequired[list[Content]]
    usable: NotRequired[bool]

class EarlierRun(TypedDict):
    run_id: str
    status: Literal[
        "cancelled",
        "done_by_hand",
        "failed",
        "not_needed",
        "pending",
        "refused",
        "running",
        "skipped",
        "succeeded",
        "unknown",
        "waiting",
    ]
    start_s: float
    end_s: float

class Error(TypedDict):
    code: str
    message: str
    details: dict[str, Any]

class Event(TypedDict):
    id: int
    at: str
    kind: str
    actor: str
    device_id: str | Any
    run_id: str | Any
    data: dict[str, Any]

class EventPage(TypedDict):
    events: list[Event]
    last_id: int
    head: Head

class Evidence(TypedDict):
    kind: str
    physical_completion_verified: bool
    details: dict[str, Any]

class ExecutionRecord(TypedDict):
    schema_version: Literal["scp-lab.execution.v0.1"]
    run_id: str
    request: ExecutionRequest
    descriptor_revision: str
    capability_version: str
    effective_arguments: dict[str, Any]
    backend_id: str
    execution_mode: str
    physical_execution: bool
    status: Literal[
        "accepted", "cancel_requested", "cancelled", "failed", "running", "succeeded", "unknown"
    ]
    submitted_at: str
    updated_at: str
    started_at: str | Any
    finished_at: str | Any
    progress: dict[str, Any]
    result: dict[str, Any]
    completion_evidence: Evidence
    error: Error | Any
    device_released: bool

class ExecutionRequest(TypedDict):
    device_id: str
    capability_id: str
    arguments: dict[str, Any]
    idempotency_key: str | Any
    expected_descriptor_revision: str | Any

class Fit(TypedDict):
    curve: Line | Logistic
    x_unit: str
    r_squared: NotRequired[float | Any]
    standards: NotRequired[list[Level]]
    bound_ul: NotRequired[float | Any]

class Footprint(TypedDict):
    length_mm: float
    width_mm: float
    pitch_mm: NotRequired[float | Any]

class Forecast(TypedDict):
    container_id: str
    address: str
    contents: list[WellGroup]
    position: NotRequired[Position | Any]
    unlisted_wells: NotRequired[int]

class FoundLabware(TypedDict):
    container_id: str
    name: str
    device_id: str | Any
    barcode: str | Any
    type_id: str
    physical: bool
    loaded_at: str
    unloaded_at: str | Any

class FoundLabwarePage(TypedDict):
    labware: list[FoundLabware]
    count: int
    next_cursor: str | Any

class FoundSamples(TypedDict):
    sample_ids: list[str]
    count: int
    next_cursor: str | Any

class Grant(TypedDict):
    approval_id: str
    approved_by: str
    revisions: dict[str, str]

class Head(TypedDict):
    entry: int
    hash: str

class HistoryEntry(TypedDict):
    id: int
    at: str
    kind: str
    actor: str
    run_id: NotRequired[str | Any]
    source: NotRequired[str | Any]
    source_address: NotRequired[str | Any]
    target: str
    target_address: NotRequired[str | Any]
    samples: NotRequired[list[str]]
    data: dict[str, Any]
    note: NotRequired[str | Any]

class Imported(TypedDict):
    changes: list[LabwareChange]
    columns: dict[str, str]
    kept_columns: list[str]
    ignored_columns: list[str]
    skipped: list[RowProblem]
    skipped_count: int
    applied: bool
    preview_id: str

class Incubate(TypedDict):
    effect: Literal["Incubate"]
    target: str

class InterlockReading(TypedDict):
    name: str
    description: str
    closed: bool
    cause: str | Any

class LabOverview(TypedDict):
    simulated: str
    devices: list[str]
    capabilities: dict[str, list[str]]
    methods: list[str]
    labware: dict[str, list[str]]
    other_benches: NotRequired[list[str]]
    next_cursor: NotRequired[str | Any]

class LabProtocols(TypedDict):
    names: list[str]
    device_ids: list[str]

class LabwareChange(TypedDict):
    container_id: str
    address: str
    expected_revision: int
    wells: dict[str, WellChange]

class LabwareMap(TypedDict):
    container_id: str
    address: NotRequired[str | Any]
    type_id: str
    kind: Literal["head", "plate", "tip_rack", "trough", "tube"]
    rows: int
    columns: int
    physical: bool
    site: NotRequired[str | Any]
    lid: Literal["closed", "open", "sealed"]
    barcode: NotRequired[str | Any]
    revision: int
    uncertain: bool
    reserved_by: NotRequired[str | Any]
    contents: list[WellGroup]

class LabwarePage(TypedDict):
    labware: list[LabwareMap]
    next_cursor: str | Any

class LabwareType(TypedDict):
    type_id: str
    kind: Literal["head", "plate", "tip_rack", "trough", "tube"]
    name: NotRequired[str | Any]
    rows: NotRequired[int]
    columns: NotRequired[int]
    capacity_ul: NotRequired[float | Any]
    nominal_ul: NotRequired[float | Any]
    dead_ul: NotRequired[float]
    shape: NotRequired[str | Any]
    material: NotRequired[str | Any]
    height_mm: NotRequired[float | Any]
    length_mm: NotRequired[float | Any]
    width_mm: NotRequired[float | Any]
    outer_diameter_mm: NotRequired[float | Any]
    row_pitch_mm: NotRequired[float | Any]
    well: NotRequired[WellShape | Any]
    tip: NotRequired[TipShape | Any]
    channels_per_well: NotRequired[int]
    labels: NotRequired[dict[str, str]]

class LabwareTypes(TypedDict):
    types: list[LabwareType]

class Latch(TypedDict):
    engaged_by: str
    engaged_at: str | Any
    reason: str | Any

class Level(TypedDict):
    wells: str
    sample_id: str
    x: float
    mean: NotRequired[float | Any]
    recovery_percent: NotRequired[float | Any]
    flag: NotRequired[
        Literal[
            "above_range",
            "below_range",
            "holds_standard",
            "other_phase",
            "other_volume",
            "uncertain",
            "unreadable",
        ]
        | Literal["poor_recovery"]
        | Any
    ]

class Line(TypedDict):
    kind: Literal["line"]
    slope: float
    intercept: float

class LiquidNeed(TypedDict):
    address: str
    wells: str
    volume_ul: float

class ListedReading(TypedDict):
    run_id: str
    at: str
    plate: str | Any
    device_id: str
    settings: dict[str, Any]
    unit: str

class Load(TypedDict):
    volume_ul: NotRequired[float | Any]
    samples: NotRequired[list[Sample] | Any]
    sample: NotRequired[str | Any]
    concentration: NotRequired[float | Any]
    unit: NotRequired[str | Any]
    simulated_concentration: NotRequired[float | Any]
    phase: NotRequired[Literal["beads", "dissolved", "surface"] | Any]
    amount_ul: NotRequired[float | Any]
    tip: NotRequired[bool | Any]
    wells: NotRequired[dict[str, Contents]]
    lid: NotRequired[str | Any]
    barcode: NotRequired[str | Any]
    type: str
    site: NotRequired[str | Any]
    dead_ul: NotRequired[float | Any]
    device_id: str
    name: str
    replace: NotRequired[bool]

class Logistic(TypedDict):
    kind: Literal["4pl"]
    zero: float
    limit: float
    ec50: float
    hill: float

class MeasuredView(TypedDict):
    concentration: NotRequired[float | Any]
    less_than: NotRequired[float | Any]
    unit: str
    run_id: str | Any
    source: NotRequired[str | Any]
    flag: NotRequired[str | Any]
    total_of: NotRequired[int | Any]
    read_in: NotRequired[str | Any]

class MethodAccount(TypedDict):
    name: str
    source: Literal["bundled", "lab"]
    description: str
    input_schema: NotRequired[dict[str, Any] | Any]
    example: NotRequired[dict[str, Any] | Any]
    sha256: NotRequired[str | Any]
    fault: NotRequired[str | Any]

class MethodAccounts(TypedDict):
    methods: list[MethodAccount]

class MethodMatch(TypedDict):
    method: str
    summary: str

class MethodUsed(TypedDict):
    name: str
    sha256: str

class Move(TypedDict):
    container_id: str
    device_id: str
    site: NotRequired[str | Any]
    name: NotRequired[str | Any]

class MoveLabware(TypedDict):
    effect: Literal["MoveLabware"]
    target: str
    device_id: str
    site: NotRequired[str | Any]
    name: NotRequired[str | Any]

class MoveTip(TypedDict):
    effect: Literal["MoveTip"]
    source: str
    target: str

class Need(TypedDict):
    need_id: str
    kind: Literal[
        "approval",
        "closed",
        "fault",
        "held",
        "latched",
        "left_on",
        "manual_step",
        "not_loaded",
        "paused",
        "storage",
        "tips",
        "unanswered_stop",
        "unconfirmed_stop",
        "unused_approval",
    ]
    summary: str
    detail: str
    physical_execution: bool
    since: str | Any
    bench: str | Any
    device_id: str | Any
    run_id: str | Any
    plan_id: str | Any
    approval_id: str | Any
    remedy: Remedy | Any

class Needs(TypedDict):
    needs: list[Need]
    total: int
    silent_benches: list[str]

class NewToken(TypedDict):
    name: str
    role: Literal["agent", "operator", "viewer"]
    token: str

class Normalise(TypedDict):
    device_id: str
    source: str
    wells: NotRequired[str | Any]
    samples: NotRequired[str | Any]
    target: str
    unmeasured: NotRequired[Literal["pause", "skip"]]
    min_ul: NotRequired[float]
    g_per_mol: NotRequired[float | Any]
    length_bp: NotRequired[float | Any]
    options: NotRequired[dict[str, Any] | Any]
    target_wells: NotRequired[str | Any]
    blanks: NotRequired[str | Any]
    diluent: str
    concentration: float
    unit: NotRequired[str | Any]
    volume_ul: float
    too_dilute: NotRequired[Literal["pause", "skip", "undiluted"]]
    reuse_tips: NotRequired[Literal["never", "same_source"] | Any]

class Observation(TypedDict):
    values: dict[str, Any]
    observed_at: str
    source: str
    kind: Literal["declared", "device_reported", "measured", "simulated"]

class Observations(TypedDict):
    observations: list[ObservedNumbers]

class ObservedNumbers(TypedDict):
    observed_at: str
    numbers: dict[str, float]

class OperatorTask(TypedDict):
    text: str
    remedy: NotRequired[Remedy | Any]

class OtherBench(TypedDict):
    bench: str
    reachable: bool
    last_seen_at: str | Any
    device_count: int
    stop_owed: bool

class Output(TypedDict):
    device_id: str
    name: str
    step_id: str

class Overrun(TypedDict):
    step_id: str
    overrun_s: float
    within_s: NotRequired[float | Any]

class Pause(TypedDict):
    reason: Literal[
        "cancelled",
        "estop",
        "failed",
        "held",
        "refused",
        "requested",
        "restart",
        "restore",
        "unknown",
    ]
    message: str
    at: str
    step_id: str | Any

class Plan(TypedDict):
    name: str
    steps: list[PlanStep]

class PlanAccount(TypedDict):
    plan_id: str
    name: str
    status: Literal["cancel_requested", "cancelled", "paused", "running", "succeeded", "waiting"]
    caveat: str | Any
    submitted_by: str
    approved_by: str | Any
    submitted_at: str
    finished_at: str | Any
    physical_execution: bool
    simulated_devices: list[str]
    methods: list[MethodUsed]
    step_count: int
    counts: dict[str, int]
    fraction: float
    remaining_s: float
    pause: Pause | Any
    devices: list[DeviceLeft]
    left_on: list[Output]
    overrun_waits: list[Overrun]
    overruns: list[Overrun]
    overrun_count: int
    operator_tasks: list[OperatorTask]
    operator_must: list[str]
    current: list[PlanStepView]
    steps: list[PlanStepView]
    next_cursor: str | Any
    results: list[Result]
    more_results: bool

class PlanForecast(TypedDict):
    ok: bool
    ready: bool
    problems: list[StepProblem]
    problem_count: int
    blockers: list[Error]
    approvals_needed: list[str]
    manual_steps: int
    tips: list[TipNeed]
    tip_pickups: int
    liquids: list[LiquidNeed]
    final: list[Forecast]
    provisional: bool
    estimated_s: float
    schedule: list[ScheduledStep]
    step_count: int
    methods: list[MethodUsed]
    remarks: list[str]
    physical_execution: bool
    simulated_devices: list[str]
    unchecked: list[str]
    loading: list[ToLoad] | Any
    timing: str | Any
    preview_id: str | Any

class PlanPage(TypedDict):
    plans: list[PlanState]
    next_cursor: str | Any
    total: int | Any

class PlanState(TypedDict):
    plan_id: str
    name: str
    status: Literal["cancel_requested", "cancelled", "paused", "running", "succeeded", "waiting"]
    caveat: str | Any
    submitted_by: str
    submitted_at: str
    finished_at: str | Any
    pause: Pause | Any
    grant: Grant | Any
    simulated_devices: list[str]
    step_count: int
    finished_count: int
    skipped_step_count: int | Any
    skipped_move_count: int | Any
    left_on: list[Output]
    lost_settings: list[Output]
    overruns: list[Overrun]
    overrun_count: int
    missed_window_count: int
    estimated_s: float
    fraction: float | Any
    methods: list[MethodUsed]

class PlanStep(TypedDict):
    id: NotRequired[str | Any]
    after: NotRequired[str | list[str] | Any]
    within_s: NotRequired[float | Any]
    device_id: NotRequired[str | Any]
    capability_id: NotRequired[str | Any]
    arguments: NotRequired[dict[str, Any] | Any]
    discard_beads: NotRequired[bool | Any]
    wait_s: NotRequired[float | Any]
    manual: NotRequired[str | Any]
    unload: NotRequired[dict[str, Any] | list[dict[str, Any]] | Any]
    move: NotRequired[dict[str, Any] | list[dict[str, Any]] | Any]
    load: NotRequired[dict[str, Any] | list[dict[str, Any]] | Any]
    set: NotRequired[dict[str, Any] | list[dict[str, Any]] | Any]
    assume: NotRequired[Assumption | Any]
    quantify: NotRequired[QuantifyStep | Any]
    normalise: NotRequired[Normalise | Any]
    pool: NotRequired[Pool | Any]
    repeat: NotRequired[Repeat | Any]
    method: NotRequired[str | Any]

class PlanStepView(TypedDict):
    id: str
    summary: str
    status: Literal[
        "cancelled",
        "done_by_hand",
        "failed",
        "not_needed",
        "pending",
        "refused",
        "running",
        "skipped",
        "succeeded",
        "unknown",
        "waiting",
    ]
    run_id: str | Any
    earlier_run_ids: NotRequired[list[str]]
    started_at: NotRequired[str | Any]
    finished_at: NotRequired[str | Any]
    error: NotRequired[str | Any]
    decided_by: NotRequired[str | Any]
    skipped_moves: NotRequired[list[SkippedMove]]
    skipped_move_count: NotRequired[int]
    short_wells: NotRequired[str | Any]
    remark: NotRequired[str | Any]

class PlanSteps(TypedDict):
    steps: dict[str, PlanStep]

class PlanTimeline(TypedDict):
    submitted_at: str
    now_s: float | Any
    steps: list[TimedStep]
    next_manual: TimedStep | Any
    cancelled_by: str | Any

class PlannedStep(TypedDict):
    name: str
    duration_s: float

class Pool(TypedDict):
    device_id: str
    source: str
    wells: NotRequired[str | Any]
    samples: NotRequired[str | Any]
    target: str
    unmeasured: NotRequired[Literal["pause", "skip"]]
    min_ul: NotRequired[float]
    g_per_mol: NotRequired[float | Any]
    length_bp: NotRequired[float | Any]
    options: NotRequired[dict[str, Any] | Any]
    target_well: NotRequired[str | Any]
    amount: float
    unit: str
    max_ul: NotRequired[float | Any]
    too_dilute: NotRequired[Literal["most", "pause", "skip"]]

class Position(TypedDict):
    name: str
    device_id: NotRequired[str | Any]
    site: NotRequired[str | Any]
    lid: NotRequired[Literal["closed", "open", "sealed"]]
    lid_at: NotRequired[Any]

class Prediction(TypedDict):
    ready: bool
    blockers: list[Error]
    unchecked: list[str]
    uncalibrated: list[Uncalibrated]
    existing_run_id: str | Any
    effective_arguments: dict[str, Any]
    descriptor_revision: str
    physical_execution: bool
    steps: list[PlannedStep]
    effects: list[Forecast]
    expected_duration_s: float
    deadline_s: float
    timing: str | Any
    preview_id: str | Any

class PreviewMove(TypedDict):
    step_id: str
    move: int
    source: str
    source_well: str
    target: str
    target_well: str
    volume_ul: float
    why: NotRequired[str | Any]

class Protocol(TypedDict):
    file_name: str
    code: Any
    labware: dict[str, Any]
    data: dict[str, Any]

class ProtocolCheck(TypedDict):
    title: str
    parameters: list[dict[str, Any]]
    problems: list[str]
    notes: list[str]
    loading: list[Load]
    labware_types: list[LabwareType]
    labware: list[ProtocolLabware]
    moves: list[ProtocolMove]
    tips: int
    duration_s: float
    pauses: list[str]
    settings: list[Setting]
    plan_steps: list[dict[str, Any]]
    ok: bool
    sha256: str
    physical_execution: bool
    blockers: list[Error]
    request: ExecutionRequest | Any
    preview_id: str

class ProtocolLabware(TypedDict):
    name: str
    site: str
    type: str
    volumes_ul: dict[str, float]
    tips: int
    tip_spots: str

class ProtocolMove(TypedDict):
    source: str
    source_well: str | Any
    target: str
    target_well: str | Any
    volume_ul: float

class ProtocolReview(TypedDict):
    device_id: str
    sha256: str
    reviewed: bool

class Quantification(TypedDict):
    run_id: str
    container_id: str
    simulated: bool
    at: str
    by: str
    plan_id: NotRequired[str | Any]
    asked: Quantify
    assumptions: NotRequired[list[str]]
    unit: str
    blanks: Blanks
    fit: Fit
    samples: dict[str, SampleResult]
    mixtures: NotRequired[dict[str, WellResult]]
    entered: NotRequired[dict[str, str]]
    not_entered: NotRequired[dict[str, dict[str, str]]]

class Quantify(TypedDict):
    samples: str
    wells: NotRequired[str | Any]
    blanks: NotRequired[str | Any]
    standards: NotRequired[str | Any]
    fit: NotRequired[Literal["4pl", "line"]]
    factor: NotRequired[float | Any]
    unit: NotRequired[str | Any]
    sources: NotRequired[Literal["all", "none", "unread"]]

class QuantifyStep(TypedDict):
    samples: str
    wells: NotRequired[str | Any]
    blanks: NotRequired[str | Any]
    standards: NotRequired[str | Any]
    fit: NotRequired[Literal["4pl", "line"]]
    factor: NotRequired[float | Any]
    unit: NotRequired[str | Any]
    sources: NotRequired[Literal["all", "none", "unread"]]
    reading: NotRequired[str | Any]

class Reading(TypedDict):
    container_id: NotRequired[str | Any]
    plate: NotRequired[str | Any]
    barcode: NotRequired[str | Any]
    device_id: str
    simulated: bool
    speed: NotRequired[float]
    settings: NotRequired[dict[str, Any]]
    unit: str
    run_ids: list[str]
    at: str
    times_s: NotRequired[list[float] | Any]
    wells: dict[str, WellReading]
    quantifications: NotRequired[list[Quantification]]
    more_quantifications: NotRequired[bool]

class ReadingList(TypedDict):
    readings: list[ListedReading]
    count: int
    next_cursor: str | Any

class ReadingPage(TypedDict):
    readings: list[Reading]
    next_cursor: str | Any

class RecordPage(TypedDict):
    columns: list[str]
    rows: list[dict[str, Any]]
    head: Head
    next_cursor: str | Any
    lost_in_restore: bool
    migrated_at: str | Any

class RefillTips(TypedDict):
    effect: Literal["RefillTips"]
    target: str

class Reloaded(TypedDict):
    added: list[str]
    changed: list[str]
    removed: list[str]
    not_applied: dict[str, str]
    unavailable: dict[str, str]
    labware_types: list[str]
    layouts: list[str]

class Remedy(TypedDict):
    operation: str
    target: NotRequired[str | Any]
    arguments: NotRequired[dict[str, str]]
    needs: NotRequired[list[str]]

class Repeat(TypedDict):
    times: int
    every_s: NotRequired[float | Any]
    until: NotRequired[Until | Any]
    steps: list[dict[str, Any]]

class Repeats(TypedDict):
    plan_id: str
    status: Literal["cancel_requested", "cancelled", "paused", "running", "succeeded", "waiting"]
    move_count: int
    made_count: int
    open_count: int
    message: str

class Result(TypedDict):
    what: str
    run_id: str
    simulated: NotRequired[bool]
    unit: NotRequired[str | Any]
    times_s: NotRequired[list[float] | Any]
    statistics: NotRequired[Statistics | Any]
    table: NotRequired[list[list[str | float | list[float | Any] | Any]] | Any]
    result: NotRequired[dict[str, Any] | Any]
    units: NotRequired[dict[str, str] | Any]
    remark: NotRequired[str | Any]

class ResumePreview(TypedDict):
    preview_id: str
    to_accept: list[str]
    refusal: Error | Any
    goes_on: bool
    steps: list[StepChange]
    step_count: int
    moves: list[PreviewMove]
    move_count: int
    left_out: list[PreviewMove]
    left_out_count: int
    entries: list[str]
    entry_count: int
    short_steps: list[ShortStep]
    short_step_count: int
    lost_settings: list[Output]
    warnings: list[str]
    warning_count: int

class Review(TypedDict):
    review_hash: str
    reviewed_by: str
    reviewed_at: str
    note: str | Any

class RowProblem(TypedDict):
    message: str
    row: NotRequired[int | Any]
    column: NotRequired[str | Any]
    value: NotRequired[str | Any]
    parameter: NotRequired[str | Any]
    choices: NotRequired[list[str]]

class RunAccount(TypedDict):
    record: ExecutionRecord
    submitted_by: str
    approval_id: str | Any
    approved_by: str | Any
    plan_id: str | Any
    deadline_s: float
    planned_steps: int
    steps: list[StepRecord]
    cancelled_by: str | Any
    fraction: float | Any
    remaining_s: float | Any

class RunPage(TypedDict):
    runs: list[ExecutionRecord]
    next_cursor: str | Any

class RunsFound(TypedDict):
    runs: list[ExecutionRecord]
    next_cursor: str | Any
    submitters: dict[str, str]
    labware_ids: list[str]
    total: int | Any

class Sample(TypedDict):
    sample_id: str
    concentration: NotRequired[float | Any]
    unit: NotRequired[str | Any]
    simulated_concentration: NotRequired[float | Any]
    phase: NotRequired[Literal["beads", "dissolved", "surface"] | Any]
    amount_ul: NotRequired[float | Any]
    carrier: NotRequired[bool | Any]
    attributes: NotRequired[dict[str, str] | Any]

class SampleLocation(TypedDict):
    container_id: str
    address: str | Any
    volume_ul: float
    fraction: float | Any
    concentration: float | Any
    unit: str | Any
    phase: NotRequired[Literal["beads", "dissolved", "surface"] | Any]
    carrier: NotRequired[bool]
    amount_ul: NotRequired[float | Any]
    amount: NotRequired[float | Any]
    measured: NotRequired[MeasuredView | Any]
    attributes: NotRequired[dict[str, str] | Any]
    uncertain: bool

class SampleResult(TypedDict):
    undiluted: NotRequired[float | Any]
    cv_percent: NotRequired[float | Any]
    wells: dict[str, WellResult]

class SampleView(TypedDict):
    sample_id: str
    fraction: NotRequired[float | Any]
    concentration: NotRequired[float | Any]
    unit: NotRequired[str | Any]
    phase: NotRequired[Literal["beads", "dissolved", "surface"] | Any]
    carrier: NotRequired[bool]
    amount_ul: NotRequired[float | Any]
    amount: NotRequired[float | Any]
    amount_unit: NotRequired[str | Any]
    volume_ul: NotRequired[float | Any]
    measured: NotRequired[MeasuredView | Any]
    attributes: NotRequired[dict[str, str] | Any]

class SampleWells(TypedDict):
    container_id: str
    name: str
    device_id: str | Any
    wells: str
    count: int

class ScheduledStep(TypedDict):
    step_id: str
    start_s: float
    end_s: float
    device_id: NotRequired[str | Any]
    within_s: NotRequired[float | Any]

class SetLid(TypedDict):
    effect: Literal["SetLid"]
    target: str
    lid: Literal["closed", "open", "sealed"]
    at: NotRequired[Any]

class Setting(TypedDict):
    quantity: str
    unit: str | Any
    does: str
    values: list[float]
    unknown: str | Any

class Settled(TypedDict):
    outcome: Literal["started", "voided"]
    run: ExecutionRecord | Any
    plan_id: str | Any

class ShortStep(TypedDict):
    step_id: str
    summary: str
    wells: str

class ShuttingDown(TypedDict):
    active_run_ids: list[str]

class SignInLink(TypedDict):
    path: str
    name: str
    role: Literal["agent", "operator", "viewer"]
    expires_in_s: float

class Simulated(TypedDict):
    simulated: bool
    result: Any

class Site(TypedDict):
    name: str
    accepts: NotRequired[list[str]]
    magnet: NotRequired[bool]
    footprint: NotRequired[Footprint | Any]
    device_id: NotRequired[str | Any]
    area: NotRequired[Area | Any]

class SkippedMove(TypedDict):
    move: int
    why: str
    source: str
    source_well: str
    target: str
    target_well: str

class Statistics(TypedDict):
    count: int
    min: float
    max: float
    mean: float
    lowest: str
    highest: str
    cv_percent: NotRequired[float | Any]

class StepChange(TypedDict):
    step_id: str
    summary: str
    status: Literal[
        "cancelled",
        "done_by_hand",
        "failed",
        "not_needed",
        "pending",
        "refused",
        "running",
        "skipped",
        "succeeded",
        "unknown",
        "waiting",
    ]

class StepProblem(TypedDict):
    step_id: str
    code: str
    message: str
    details: dict[str, Any]

class StepRecord(TypedDict):
    number: int
    name: str
    status: Literal["completed", "not_performed", "started", "unknown"]
    started_at: str
    finished_at: str | Any
    effects: list[
        Transfer
        | DiscardLiquid
        | MoveTip
        | DiscardTip
        | SetLid
        | MoveLabware
        | Incubate
        | RefillTips
        | Unbooked
    ]
    reference: dict[str, Any] | Any

class Stopped(TypedDict):
    devices: list[DeviceStop]
    unanswered_benches: NotRequired[list[str]]

class TimedStep(TypedDict):
    id: str
    kind: Literal["books", "device", "manual", "wait"]
    device_id: NotRequired[str | Any]
    summary: str
    status: Literal[
        "cancelled",
        "done_by_hand",
        "failed",
        "not_needed",
        "pending",
        "refused",
        "running",
        "skipped",
        "succeeded",
        "unknown",
        "waiting",
    ]
    start_s: NotRequired[float | Any]
    end_s: NotRequired[float | Any]
    window_s: NotRequired[Any]
    waiting_for: NotRequired[str | Any]
    earlier_runs: NotRequired[list[EarlierRun]]

class TipNeed(TypedDict):
    address: str
    count: int

class TipShape(TypedDict):
    length_mm: float
    point_diameter_mm: float
    collar_diameter_mm: float

class ToLoad(TypedDict):
    address: str
    site: str | Any
    type: str
    contents: NotRequired[list[WellsToFill]]
    tips: NotRequired[int]
    short_tips: NotRequired[int]
    refill: NotRequired[bool]

class Token(TypedDict):
    name: str
    role: Literal["agent", "operator", "viewer"]
    created_by: str
    created_at: str
    revoked_at: str | Any

class Tokens(TypedDict):
    tokens: list[Token]

class ToolAnswer(TypedDict):
    result: dict[str, Any]
    error: Error | Any

class Trace(TypedDict):
    history: list[HistoryEntry]
    upstream: list[HistoryEntry]
    upstream_complete: bool
    locations: list[SampleLocation]
    trace_locations: list[TraceLocation]
    next_cursor: str | Any
    total: int | Any

class TraceLocation(TypedDict):
    container_id: str
    address: str | Any
    uncertain: bool

class Transfer(TypedDict):
    effect: Literal["Transfer"]
    source: str
    target: str
    volume_ul: Any
    move: NotRequired[int | Any]
    contact: NotRequired[bool]
    beside: NotRequired[list[str]]
    magnet: NotRequired[bool]

class TransferPage(TypedDict):
    transfers: list[HistoryEntry]
    next_cursor: str | Any

class Unbooked(TypedDict):
    effect: Literal["Unbooked"]
    targets: list[str]
    cause: str

class Uncalibrated(TypedDict):
    tips: str
    calibrated_ul: Any
    count: int
    indexes: list[int]

class Unload(TypedDict):
    container_id: str

class Until(TypedDict):
    reading: NotRequired[str | Any]
    wells: NotRequired[str | Any]
    of: NotRequired[Literal["max", "mean", "min"]]
    field: NotRequired[str | Any]
    at_least: NotRequired[float | Any]
    at_most: NotRequired[float | Any]

class WellChange(TypedDict):
    volume_ul: float
    samples: NotRequired[list[Sample] | Any]
    attributes: NotRequired[dict[str, dict[str, str]] | Any]
    measured: NotRequired[dict[str, MeasuredView] | Any]

class WellGroup(TypedDict):
    volume_ul: NotRequired[float | Any]
    samples: NotRequired[list[SampleView]]
    more_samples: NotRequired[bool]
    tip: NotRequired[bool | Any]
    tip_used: NotRequired[bool]
    traces: NotRequired[list[str]]
    more_traces: NotRequired[bool]
    wells: str
    uncertain: NotRequired[bool]
    if_completed: NotRequired[Content | Any]
    other_outcomes: NotRequired[list[Content]]
    usable: NotRequired[bool]

class WellReading(TypedDict):
    samples: NotRequired[list[str]]
    more_samples: NotRequired[bool]
    booked: NotRequired[dict[str, str]]
    uncertain: NotRequired[bool]
    value: NotRequired[float | Any]
    series: NotRequired[list[float | Any] | Any]
    like: NotRequired[str | Any]

class WellResult(TypedDict):
    concentration: NotRequired[float | Any]
    dilution: NotRequired[float | Any]
    bound_ul: NotRequired[float | Any]
    undiluted: NotRequired[float | Any]
    flag: NotRequired[
        Literal[
            "above_range",
            "below_range",
            "holds_standard",
            "other_phase",
            "other_volume",
            "uncertain",
            "unreadable",
        ]
        | Any
    ]
    less_than: NotRequired[float | Any]

class WellShape(TypedDict):
    x_mm: float
    y_mm: float
    column_pitch_mm: NotRequired[float | Any]
    floor_mm: float
    depth_mm: float
    length_mm: float
    width_mm: float
    round: NotRequired[bool]
    levels: NotRequired[list[Any]]
    thickness_mm: NotRequired[float | Any]

class WellsToFill(TypedDict):
    wells: str
    volume_ul: float
    short_ul: float
    samples: list[str]
    more_samples: NotRequired[bool]

class Whereabouts(TypedDict):
    labware: list[SampleWells]
    labware_count: int
    locations: list[SampleLocation]
    count: int
    trace_locations: list[TraceLocation]
    trace_count: int
    complete: bool
    next_cursor: str | Any

class WorklistCheck(TypedDict):
    ok: bool
    moves: list[WorklistMove]
    move_count: int
    skipped: list[RowProblem]
    skipped_count: int
    trips: int
    problems: list[RowProblem]
    problem_count: int
    columns: dict[str, str]
    ignored_columns: list[str]
    earlier_plan_id: str | Any
    repeats: Repeats | Any
    forecast: PlanForecast | Any

class WorklistMove(TypedDict):
    source: str
    source_well: str
    target: str
    target_well: str
    volume_ul: float
