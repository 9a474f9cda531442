"""Reads and checks the configuration. Each plugin checks its own settings, when the engine is made."""

import re
from itertools import islice
from typing import Any, BinaryIO

import msgspec

from subsched.model.brackets import find_end
from subsched.model.config import Config, PolicyConfig, ProfileConfig, QueueConfig, Section, WorkloadPaths
from subsched.model.errors import InvalidInput
from subsched.model.kinds import is_custom
from subsched.model.limits import MAX_RECORD_BYTES
from subsched.model.names import quoted
from subsched.model.typed_json import refusal


def read_config(name: str, stream: BinaryIO) -> Config:
    from subsched.model.yaml_text import YamlReader  # PyYAML is slow to import, and the defaults do not need it

    reader = YamlReader(stream.read)
    try:
        documents = list(islice(reader, 2))
    except InvalidInput as error:
        raise InvalidInput(f"{name}: line {reader.line}: {error}") from None
    try:
        if len(documents) > 1:
            raise InvalidInput("has more than one document")
        return _checked(_decode(documents[0])) if documents else Config()
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error}") from None


def _decode(json: bytes) -> Config:
    if len(json) > MAX_RECORD_BYTES:
        raise InvalidInput(f"is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    find_end(json)
    try:
        settings = msgspec.json.decode(json)
        if _drop_empty(settings, Config):
            _drop_empty(settings.get("queue"), QueueConfig)
            _drop_empty(settings.get("policy"), PolicyConfig)
            profiles = settings.get("profiles")
            for profile in profiles if isinstance(profiles, list) else ():
                _drop_empty(profile, ProfileConfig)
            kinds = settings.get("workloadKinds")
            for kind, paths in kinds.items() if isinstance(kinds, dict) else ():
                kinds[kind] = {} if paths is None else paths
                _drop_empty(paths, WorkloadPaths)
        return msgspec.convert(settings, Config)
    except msgspec.ValidationError as error:
        raise refusal(error, Config) from None


def _drop_empty(settings: Any, section: type[Section]) -> bool:
    """A known key with no value keeps its default. Says whether `settings` is a mapping at all."""
    if not isinstance(settings, dict):
        return False
    for field in msgspec.structs.fields(section):
        if settings.get(field.encode_name) is None:
            settings.pop(field.encode_name, None)
    return True


def _checked(config: Config) -> Config:
    initial, longest = config.queue.initial_backoff_seconds, config.queue.max_backoff_seconds
    if initial > longest:
        raise InvalidInput(f"queue.initialBackoffSeconds: {initial:g} is above maxBackoffSeconds, {longest:g}")
    if not config.queue.order:
        raise InvalidInput("queue.order: needs at least one order")
    if not config.profiles:
        raise InvalidInput("profiles: needs at least one profile")
    seen = set()
    for index, profile in enumerate(config.profiles):
        if not profile.scheduler_name or profile.scheduler_name in seen:
            cause = f"{quoted(profile.scheduler_name)} is listed twice" if profile.scheduler_name else "is empty"
            raise InvalidInput(f"profiles[{index}].schedulerName: {cause}")
        seen.add(profile.scheduler_name)
    for kind, paths in config.workload_kinds.items():
        if not is_custom(kind) and kind != "Job":  # other projects have a Job, too
            raise InvalidInput(f"workloadKinds: {quoted(kind)} is not a kind that can be given paths")
        for name, path in msgspec.structs.asdict(paths).items():
            if not re.fullmatch(r"spec(\.[\w-]+)+", path):
                raise InvalidInput(
                    f"workloadKinds.{kind}.{name}: {quoted(path)} is not a path like spec.tasks.0.{name}"
                )
    return config
