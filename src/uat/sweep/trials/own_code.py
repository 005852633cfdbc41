"""The user's code in a sweep: importing it anew, trying it, hashing it, and tracing its activations."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from uat import usercode
from uat.data.dataset import value_names
from uat.models.architecture import Architecture
from uat.optim.optimizers import TorchOptimizer
from uat.records.record import CODE
from uat.search import with_choice
from uat.settings import OptimSettings, is_users_code
from uat.trial import Trial


class OwnCode:
    """It does each thing once for the whole sweep."""

    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        self._import_anew = functools.cache(usercode.forget)
        self._hash_sources = functools.cache(usercode.joint_fingerprint)
        self._is_own = functools.cache(lambda path: is_users_code(path) and bool(usercode.own_modules(path)))
        self._traced = functools.cache(self._trace)
        self._behaviours: dict[Hashable, Any] = {}

    def source_hash(self, paths: Sequence[str]) -> str:
        """Call this before any of the code is loaded."""
        for path in paths:
            self._import_anew(path)
        return self._hash_sources(tuple(paths))

    def prepared(self, trial: Trial) -> Trial:
        """With what its code computes in its hash, and its activation traced if that can be."""
        behaviours = [(path, behaviour) for path, behaviour in self._try(trial) if self._is_own(path)]
        if digests := "".join(behaviour.digest for _, behaviour in behaviours):
            code_hash = f"{trial.hashes[CODE]}-{hashlib.sha256(digests.encode()).hexdigest()[:8]}"
            trial = dataclasses.replace(trial, hashes={**trial.hashes, CODE: code_hash})
        net = trial.design
        if not (isinstance(net, Architecture) and net.code and trial.settings.backend in ("auto", "triton")):
            return trial
        for path, behaviour in behaviours:
            if behaviour.changes_globals and self._is_own(net.code):
                reason = f"{path} changes a global variable, which a formula could not follow"
                self.notes[f"{net.code} runs in torch, which is slower than the kernel, because {reason}."] = None
                return trial
        return dataclasses.replace(trial, design=self._traced(net))

    def _try(self, trial: Trial) -> Iterator[tuple[str, Any]]:
        """Each piece's import path and `Behaviour`. A loss or an optimiser that does not work is refused here."""
        settings, optimizer = trial.settings, trial.optimizer
        uses_torch_optim = trial.uses_optimizer and isinstance(optimizer, TorchOptimizer)
        if not (CODE in trial.hashes or uses_torch_optim):
            return
        from uat.sweep.trials import behaviour  # it loads torch

        def tried(path: str, attempt: Callable[..., Any], *arguments: Any, key: Hashable) -> tuple[str, Any]:
            if (path, key) not in self._behaviours:
                modules = usercode.own_modules(path) if self._is_own(path) else []
                self._behaviours[path, key] = behaviour.behaviour_of(lambda: attempt(*arguments), modules)
            return path, self._behaviours[path, key]

        design, model, inputs = trial.design, settings.model, len(value_names(trial.source.inputs))
        if trial.uses_optimizer and trial.net.code and self._is_own(trial.net.code):
            arguments = model.activation_args, model.factory_args, design.inputs, design.outputs
            yield tried(trial.net.code, behaviour.try_network, design, key=arguments)
        if trial.loss.code:
            yield tried(trial.loss.code, behaviour.try_loss, trial.loss, design.outputs, key=design.outputs)
        if uses_torch_optim:
            as_typed = with_choice(trial, ()).settings.optim
            path, at_one_rate = as_typed.cls or as_typed.name, OptimSettings(cls=as_typed.cls, args=as_typed.args)
            tried(path, behaviour.try_optimizer, optimizer, as_typed, key=as_typed)
            yield tried(path, behaviour.try_optimizer, optimizer, at_one_rate, key=at_one_rate)
        if is_users_code(sampler := settings.data.sampling):
            yield tried(sampler, behaviour.try_sampler, sampler, inputs, key=inputs)

    @functools.cached_property
    def _tracer(self) -> Callable[[Architecture], tuple[Architecture, str]]:
        from uat.tracing.trace import Tracer  # it loads torch

        return Tracer()

    def _trace(self, net: Architecture) -> Architecture:
        net, note = self._tracer(net)
        if note:
            self.notes[note] = None
        return net
