"""XTCE's math algorithms, whose outputs become columns of the packets that trigger them."""

from collections import defaultdict, deque
from dataclasses import replace

from texels.io import FormatError
from texels.telemetry.definitions._model import Parameter, Reference
from texels.telemetry.definitions.xtce._document import Document, Element
from texels.telemetry.definitions.xtce._types import TypeReader

NOT_RUN = "these algorithms are not run"
TRIGGERS = {"OnParameterUpdateTrigger": "parameter", "OnContainerUpdateTrigger": "container"}


class Algorithms:
    """The math operations of a document, by the parameters and containers that trigger them."""

    def __init__(self, xml: Document) -> None:
        self.xml, self.outputs = xml, dict[Element, Element]()
        self._triggered: dict[Element, list[Element]] = defaultdict(list)
        for algorithm in xml.find_all("AlgorithmSet/*"):
            try:
                self._add(algorithm)
            except FormatError as error:
                xml.note(NOT_RUN, f"{algorithm.get('name')} ({error})")

    def _add(self, algorithm: Element) -> None:
        xml = self.xml
        if algorithm.tag != "MathAlgorithm":
            raise xml.error(algorithm, "only a MathAlgorithm is supported")
        operation = xml.child(algorithm, "MathOperation")
        causes = [
            xml.resolve(TRIGGERS[trigger.tag], trigger, f"{TRIGGERS[trigger.tag]}Ref")
            for trigger in xml.children(xml.child(operation, "TriggerSet"), *TRIGGERS)
        ]
        self.outputs[operation] = xml.resolve("parameter", operation, "outputParameterRef")
        for cause in causes:
            self._triggered[cause].append(operation)

    def _triggers(
        self, operation: Element, updated: list[Element], types: TypeReader
    ) -> tuple[Reference, ...]:
        """Return the triggers that are in a packet type, or none unless each is a single value."""
        found = []
        for trigger in operation.find("TriggerSet"):
            kind = TRIGGERS[trigger.tag]
            cause = self.xml.resolve(kind, trigger, f"{kind}Ref")
            if cause in self.outputs.values():
                return ()
            if cause in updated:
                try:
                    found.append(replace(types.numeric(trigger), calibrated=False))
                except FormatError:
                    return ()
        return tuple(found)

    def columns(self, updated: list[Element], types: TypeReader) -> tuple[Parameter, ...]:
        """Return the outputs for a packet type that has these parameters and containers."""
        waiting = deque(
            dict.fromkeys(op for cause in updated for op in self._triggered.get(cause, ()))
        )
        seen, found, deferred = set(waiting), [], 0
        while waiting:
            operation = waiting.popleft()
            inputs = {
                self.xml.look_up("parameter", operand, operand.get("parameterRef", ""))
                for operand in operation.iterfind("ParameterInstanceRefOperand")
            }
            if deferred < len(waiting) and inputs & {self.outputs[other] for other in waiting}:
                waiting.append(operation)  # One of its inputs is still to be worked out.
                deferred += 1
                continue
            deferred, output = 0, self.outputs[operation]
            try:
                formula = types.math_operation(operation, "TriggerSet")
                formula = replace(formula, triggers=self._triggers(operation, updated, types))
                found.append(types.derived(output, formula))
            except FormatError as error:
                self.xml.note(NOT_RUN, f"{operation.getparent().get('name')} ({error})")
                continue
            following = [op for op in self._triggered.get(output, ()) if op not in seen]
            seen.update(following)
            waiting += following
        return tuple(found)
