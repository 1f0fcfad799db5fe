"""What a model needs of the data, read off its text: the names, which are labels, and whose rows belong together."""

from collections.abc import Iterator
from dataclasses import dataclass

from crossbayes.models.language.expressions import Apply, Expr, Label, Law, Name, Number, walk
from crossbayes.models.language.laws import arguments_of, family_of
from crossbayes.models.language.shape_rules import ShapeRule
from crossbayes.models.language.written import Entries, WrittenModel

type Flow = list[str]  # for each concatenated stretch of a vector, one name whose rows run along it
_MOST_STRETCHES = 10_000


@dataclass(frozen=True)
class Needs:
    names: dict[str, Name]
    numeric: set[str]  # the others are only ever an index or a prior's key, so they may be text
    defined: set[str]
    partners: dict[str, str]  # names that meet element by element have the same partner
    optional: frozenset[str] = frozenset()  # which the data may lack
    either: frozenset[str] = frozenset()  # numbers if the column holds any, and otherwise labels


def needs_of(model: WrittenModel, scalars: set[str]) -> Needs:
    """`scalars` are the data that are known to be single numbers."""
    sections = [model.entries, *(hypothesis.replacements for hypothesis in model.hypotheses)]
    defined = {*model.constants, *model.prepared}
    defined |= {name for entries in sections for name in (*entries.priors, *entries.deterministics)}
    keys = [prior.size for entries in sections for prior in entries.priors.values() if prior.size is not None]
    roots = [
        *model.constants.values(),
        *model.prepared.values(),
        *(h.constraint for h in model.hypotheses if h.constraint),
    ]
    roots += [expr for entries in sections for expr in _expressions(entries)]
    nodes = [node for root in (*roots, *keys) for node in walk(root)]
    as_labels = {id(key) for key in keys} | {
        id(n.args[-1]) for n in nodes if isinstance(n, Apply) and n.op in ("index", "len", "group_means")
    }
    used = [node for node in nodes if isinstance(node, Name) and node.id not in defined]
    names = {node.id: node for node in reversed(used)}
    numeric = {node.id for node in used if id(node) not in as_labels}
    return Needs(
        dict(reversed(names.items())), numeric, defined, _Meetings(model, sections, scalars).partners(list(names))
    )


def _expressions(entries: Entries) -> Iterator[Expr]:
    yield from entries.deterministics.values()
    for prior in entries.priors.values():
        yield from prior.dist.expressions
    for name, dist in entries.likelihoods.items():
        yield from (Name(name, dist.at), *dist.expressions)


class _Meetings:
    """Union-find over the vectors. Scalar parameters and reductions carry no rows, so they join nothing."""

    def __init__(self, model: WrittenModel, sections: list[Entries], scalars: set[str]) -> None:
        self.model, self.sections, self.scalars = model, sections, scalars
        self.parent: dict[str, str] = {}
        self.flows: dict[str, Flow] = {}

    def partners(self, names: list[str]) -> dict[str, str]:
        for name in self.model.prepared:
            self.flow(Name(name))
        for entries in self.sections:
            for name in (*entries.priors, *entries.deterministics):
                self.flow(Name(name))
            for name, dist in entries.likelihoods.items():
                self.meet([self.flow(Name(name)), *self.rowwise(dist)])
        return {name: self.root(name) for name in names}

    def root(self, name: str) -> str:
        while name in self.parent:
            name = self.parent[name]
        return name

    def meet(self, flows: list[Flow]) -> Flow:
        flows = [flow for flow in flows if flow]
        longest = max(flows, key=len, default=[])
        for stretch in zip(*(flow for flow in flows if len(flow) == len(longest)), strict=True):
            first, *others = dict.fromkeys(map(self.root, stretch))
            self.parent |= dict.fromkeys(others, first)
        return longest

    def rowwise(self, dist: Law) -> list[Flow]:
        whole = [arguments_of(dist)[key] for key, argument in family_of(dist).arguments.items() if argument.axes]
        self.meet([self.flow(expr) for expr in whole])
        return [self.flow(expr) for expr in dist.expressions if expr not in whole]

    def flow(self, expr: Expr) -> Flow:
        match expr:
            case Name(name):
                if name not in self.flows:
                    self.flows[name] = []  # a cycle is the checker's to report
                    self.flows[name] = self.flow_of_name(name)
                return self.flows[name]
            case Apply(_, args):
                return self.carried([self.flow(arg) for arg in args], expr.function.rule)
            case Number() | Label():
                return []

    def carried(self, flows: list[Flow], rule: ShapeRule) -> Flow:
        match rule.rows:
            case "side by side":
                return self.meet(flows)
            case "end to end":
                # Nested, this doubles and doubles. The checker refuses what is too long, but only later.
                return [name for flow in flows for name in flow][:_MOST_STRETCHES]
            case "first":
                return flows[0]
            case "last":
                return flows[-1]
            case "none":
                return []

    def flow_of_name(self, name: str) -> Flow:
        if name in self.scalars or name in self.model.constants:
            return []
        meanings = [self.model.prepared.get(name), *(entries.deterministics.get(name) for entries in self.sections)]
        priors = [entries.priors[name] for entries in self.sections if name in entries.priors]
        flows = [self.flow(expr) for expr in meanings if expr is not None]
        for prior in priors:
            flows += [*self.rowwise(prior.dist), [name]] if prior.size is not None else []
        return self.meet(flows) if priors or any(meanings) else [name]
