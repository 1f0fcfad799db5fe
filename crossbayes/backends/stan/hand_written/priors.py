"""Reads the factors of a Stan program's prior off what its second program notes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from crossbayes.arrays import Array
from crossbayes.backends.prior_factors import Block, Prior, PriorFactor, dependence, shaken
from crossbayes.backends.stan.hand_written.prior_source import RECORD, PriorSource, Site
from crossbayes.backends.stan.library import Instance

_VALUE, _ARGUMENTS, _LOW, _HIGH, _COUNT = range(1, RECORD)
_A_WALL = re.compile(r"parameter(\[\d+\])? is -\d[^,]*, but|log_prob: \w+ is not positive definite")


@dataclass(frozen=True)
class _Record:
    """`at` is its first column."""

    site: Site
    at: int
    values: slice


def prior_of(library: Instance, source: PriorSource, layout: dict[str, slice], points: Array) -> Prior:
    """`points` are some at which the density is not zero."""
    width = library.call("noted", points[:1], 0)[1]

    def notes(points: Array) -> Array:
        return library.call("noted", points, width)[0]

    found, records, at = notes(points[:2]), [], 0
    if np.isnan(found[:, 0]).any():
        return Prior.without_factors(
            f"the prior could not be computed by itself: {[*library.complaints().values()][:1]}"
        )
    while at < width:
        end = at + RECORD + int(found[0, at + _COUNT])
        records.append(_Record(source.sites[int(found[0, at])], at, slice(at + RECORD, end)))
        at = end
    total, *records = records
    own = [each for each in records if each.site.kind == "block"]
    terms, blocks = records[len(own) :], _blocks(own, layout)
    reads = dependence(notes, blocks, points[:2])
    # A parameter that is observed has its density in the likelihood, and no prior.
    listed = [i for i, block in enumerate(blocks) if block.name in source.roles.parameters]
    factors = [PriorFactor(frozenset([i]), reads[own[i].at + _VALUE] | {i}, "flat") for i in listed]
    factors += _factors(terms, own, found, reads)
    columns = [each.at + _VALUE for each in (*(own[i] for i in listed), *terms)]
    units = {k: blocks[i].coordinates for k, i in enumerate(listed) if own[i].site.constraint == "UnitVector"}

    def log_factors(points: Array) -> Array:
        scores = notes(points)[:, columns]
        for column, coordinates in units.items():
            scores[:, column] -= np.square(points[:, coordinates]).sum(axis=1) / 2
        return scores

    jacobian = log_factors(points[:2])[:, : len(listed)].sum(axis=1)
    jacobian += found[:, [each.at + _VALUE for each in own if each.site.name not in source.roles.parameters]].sum(
        axis=1
    )
    doubt = _wall(library, width, points)
    if not np.allclose(jacobian, found[:, total.at + _VALUE], rtol=1e-7, atol=1e-6):
        doubt = "the Jacobians of its parameters do not add up to Stan's own"
    return Prior(blocks, factors, log_factors, doubt)


def _blocks(records: list[_Record], layout: dict[str, slice]) -> list[Block]:
    counts, blocks = Counter(each.site.name for each in records), []
    for name, count in counts.items():
        start, size = layout[name].start, (layout[name].stop - layout[name].start) // count
        blocks += [Block(name, slice(start + i * size, start + (i + 1) * size)) for i in range(count)]
    return blocks


def _factors(terms: list[_Record], own: list[_Record], found: Array, reads: list[frozenset[int]]) -> list[PriorFactor]:
    """A density is of a parameter itself if its values are that parameter's, to the last digit, at both points."""

    def key(columns: slice) -> bytes:
        return found[:, columns].tobytes()

    def is_inside(term: _Record, block: _Record) -> bool:
        """Whether the support lies between the bounds, and is sure to wherever their parents are."""
        support, bounds = (found[:, each.at + _LOW : each.at + _COUNT] for each in (term, block))
        moving = [any(reads[each.at + end] for each in (term, block)) for end in (_LOW, _HIGH)]
        inside = (support * [1, -1] > bounds * [1, -1]) & (np.isinf(bounds) | ~np.array(moving))
        return bool(((support == bounds) | inside).all())

    blocks, factors = {(each.site.constraint, key(each.values)): i for i, each in enumerate(own)}, []
    for term in terms:
        values, constraint = range(term.values.start, term.values.stop), term.site.constraint
        wanted = [term.values] if constraint else [slice(column, column + 1) for column in values]
        same = [blocks.get((constraint, key(each)), -1) for each in wanted]
        everything = reads[term.at + _VALUE].union(*(reads[column] for column in values), reads[term.at + _ARGUMENTS])
        if same and -1 not in same:
            is_known = (
                term.site.kind == "known"
                and len({*same}) == len(same)
                and reads[term.at + _ARGUMENTS].isdisjoint(same)
                and (bool(constraint) or all(is_inside(term, own[i]) for i in same))
            )
            factors.append(PriorFactor(frozenset(same), everything.union(same), "normalised" if is_known else "other"))
        else:
            of = frozenset[int]().union(*(reads[column] for column in values))
            factors.append(PriorFactor(of or everything, everything, "other"))
    return factors


def _wall(library: Instance, width: int, points: Array) -> str | None:
    """Stan gives no term at all where one is undefined, so the mass of the others cannot be told there."""
    library.call("noted", shaken(points), width)
    said = next((text for text in library.complaints().values() if _A_WALL.search(text)), None)
    return said and f"Stan rejects a part of the prior ({said.removeprefix('Exception: ').split(' (in ')[0][:200]})"
