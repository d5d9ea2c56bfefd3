"""The barriers of blocks and of clusters: who has come, and who may go on."""

import re
from dataclasses import replace
from functools import cache

import numpy as np

from vecadd.simulator.batch import Batch
from vecadd.simulator.journal import WARP, Sync, warp_of
from vecadd.simulator.numbers import Array
from vecadd.simulator.ptx import Instruction

_BLOCK = re.compile(
    r"(?P<head>bar|barrier)(?:\.cta)?\.(?P<action>sync|arrive|red\.(?:popc|and|or))"
    r"(?P<aligned>\.aligned)?(?:\.u32|\.pred)?"
)
_CLUSTER = re.compile(r"barrier\.cluster\.(arrive|wait)(?:\.\w+)*")
_FENCE = re.compile(r"membar\.(gl|sys)|fence\.(?!proxy|acquire).*(cluster|gpu|sys)")
_NAMES = 16  # a block has this many
_ALL = 2**32 - 1
Queue = dict[int, Array]


@cache
def is_barrier(mnemonic: str) -> bool:
    """Whether it is for `Barriers`."""
    return bool(_BLOCK.fullmatch(mnemonic) or _CLUSTER.fullmatch(mnemonic))


class Barriers:
    """Those of `batch`. Threads are counted within it, and so are blocks and warps."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._code = batch, batch.program.instructions
        self._any = any(is_barrier(i.mnemonic) for i in self._code)
        if not self._any:
            return
        count, self._per_block = len(batch.alive), -(-batch.block // WARP)
        self._block, within = np.divmod(np.arange(count), batch.block)
        self._warp = self._block * self._per_block + within // WARP
        firsts = batch.registers.threads[within % WARP == 0]
        self._numbers = warp_of(firsts, batch.block)[0]  # each warp's, in the launch
        self._block_of_warp = np.arange(len(firsts)) // self._per_block
        self._last_store = np.full(count, -1)
        self._arrived = np.zeros((len(firsts), _NAMES), int)  # when, if it has
        self._cluster = batch.job.cluster_of(batch.blocks)
        self._arrivals, self._departures = np.zeros((2, count), int)
        # Until when, for all accesses and then for `mbarrier.init`.
        self._fenced, self._handed = np.zeros((2, len(firsts), 2), int)

    def follow(self, counter: int, instruction: Instruction, threads: Array) -> None:
        """Take note of any other instruction that bears on them."""
        if self._any and instruction.mnemonic.startswith(("st.", "atom.", "red.")):
            self._last_store[threads] = counter
        elif self._any and _FENCE.fullmatch(instruction.mnemonic):
            first = int("mbarrier_init" in instruction.mnemonic)
            self._fenced[self._warp[threads], first:] = self._batch.journal.time

    def reach(self, instruction: Instruction, threads: Array) -> bool:
        """Whether they must wait there. If not, they have only said that they came."""
        if "arrive" not in instruction.mnemonic:
            return True
        warps, now = self._warp[threads], self._batch.journal.time
        if "cluster" in instruction.mnemonic:
            self._arrivals[threads] += 1
            relaxed = "relaxed" in instruction.mnemonic
            self._handed[warps] = self._fenced[warps] if relaxed else now
        else:
            self._arrived[warps, self._read(instruction, threads)[0]] = now
        return False

    def release(self, held: Queue, force: bool = False) -> Queue:
        """Those who may go on. With `force`, nothing else can run, so some must."""
        wide = {k: v for k, v in held.items() if "cluster" in self._code[k].mnemonic}
        own = {k: v for k, v in held.items() if k not in wide}
        passing = self._of_blocks(own) if own else {}
        passing |= self._of_clusters(wide) if wide else {}
        if force:
            counter = min(held)
            what = "waits at a barrier for threads that never come to it"
            self._batch.misuse("stranded", what, self._code[counter], held[counter][0])
            passing = {counter: held[counter]}
        self._batch.barriers += bool(passing)
        return passing

    def finish(self) -> None:
        """All have returned."""
        for instruction, thread in self._batch.visited.values():
            what = "uses the shared memory of a block that may have ended already"
            self._batch.misuse("remote", what, instruction, thread)
        for store, _ in self._batch.sent:
            what = "sends bytes to a block that ends without having waited for them"
            thread = self._batch.index(store.threads[0])
            self._batch.misuse("unawaited", what, store.instruction, thread)

    def _read(self, instruction: Instruction, threads: Array) -> tuple[Array, Array]:
        """The barrier's number for each, and how many it expects: 0 for the block."""
        operands = instruction.operands
        name, *count = operands[1:-1] if ".red" in instruction.mnemonic else operands
        read = self._batch.registers.read
        names = read(name, "u32", threads) % _NAMES
        return names, read(count[0] if count else "0", "u32", threads)

    def _of_blocks(self, held: Queue) -> Queue:
        batch, (counter, threads) = self._batch, next(iter(held.items()))
        if len(threads) == len(batch.alive) and self._code[counter].operands == ("0",):
            self._order(np.arange(len(self._numbers)), self._block_of_warp)
            return dict(held)
        threads = np.concatenate(list(held.values()))
        places = np.repeat(list(held), [len(each) for each in held.values()])
        read = (self._read(self._code[k], each) for k, each in held.items())
        names, counts = map(np.concatenate, zip(*read, strict=True))
        blocks, warps = self._block[threads], self._warp[threads]

        # A warp has come once all its live lanes have, and then counts for 32.
        live = np.bincount(self._warp[batch.alive], minlength=len(self._numbers))
        here = np.bincount(warps * _NAMES + names, minlength=self._arrived.size)
        waiting = (here.reshape(-1, _NAMES) == live[:, None]) & (live[:, None] > 0)
        come = (waiting | (self._arrived > 0)).reshape(-1, self._per_block, _NAMES)
        total = WARP * come.sum(axis=1)[blocks, names]
        everyone = WARP * (live > 0).reshape(-1, self._per_block).sum(axis=1)[blocks]
        going = waiting[warps, names] & (total >= np.where(counts, counts, everyone))
        if not going.any():
            return {}
        if len(k := np.flatnonzero(going & (counts > 0) & (total != counts))):
            k = k[0]
            what = f"is one of {total[k]} at a barrier that is to take {counts[k]}"
            batch.misuse("count", what, self._code[places[k]], threads[k])

        groups = (blocks * _NAMES + names)[going]
        threads, places, whole = threads[going], places[going], counts[going] == 0
        # Warps may come to a counted barrier by different instructions.
        self._require_one(threads, places, np.where(whole, groups, ~warps[going]))
        self._require_all(threads[whole], places[whole])
        done = np.zeros(come[:, 0].shape, bool)
        done.ravel()[groups] = True
        done = done[self._block_of_warp]
        # What a warp did before it returned is as good as done.
        taking = done & (come.reshape(done.shape) | (live == 0)[:, None])
        rows, name = np.nonzero(taking)
        since = np.where(waiting[rows, name], 0, self._arrived[rows, name])
        self._order(rows, self._block_of_warp[rows] * _NAMES + name, since, since == 0)
        self._arrived[done] = 0
        self._reduce(threads, places, groups)
        return {int(k): threads[places == k] for k in np.unique(places)}

    def _reduce(self, threads: Array, places: Array, groups: Array) -> None:
        reducing = [k for k in np.unique(places) if ".red" in self._code[k].mnemonic]
        ayes, registers = np.zeros(len(threads)), self._batch.registers
        for k in reducing:
            self._batch.instruction, mine = self._code[k], places == k
            ayes[mine] = registers.read(
                self._code[k].operands[-1], "pred", threads[mine]
            )
        for k in reducing:
            mnemonic, mine = self._code[k].mnemonic, places == k
            count = np.bincount(groups, ayes)[groups[mine]].astype(np.uint32)
            least = np.bincount(groups)[groups[mine]] if ".and" in mnemonic else 1
            t, result = (
                ("u32", count) if "popc" in mnemonic else ("pred", count >= least)
            )
            registers.write(self._code[k].operands[0], t, threads[mine], result)

    def _require_one(self, threads: Array, places: Array, groups: Array) -> None:
        """An aligned barrier, as `__syncthreads` is, is one instruction for all."""
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        if not len(others := np.flatnonzero(places != places[first][group])):
            return
        k, j = others[0], first[group[others[0]]]
        one, other = self._code[places[j]], self._code[places[k]]
        if any(re.search(r"^bar\.|aligned", i.mnemonic) for i in (one, other)):
            there = (
                "another" if one.line == other.line else f"that on line {other.line}"
            )
            name = self._batch.who(threads[k])
            what = f"waits at this barrier while {name} is at {there}"
            self._batch.misuse("parted", what, one, threads[j])

    def _require_all(self, threads: Array, places: Array) -> None:
        """Of the threads that ended without it, those that went past it did wrong."""
        batch, place_of_block = self._batch, np.full(len(self._cluster), -1)
        place_of_block[self._block[threads]] = places
        ended = np.flatnonzero(~batch.alive & (place_of_block[self._block] >= 0))
        pairs = place_of_block[self._block[ended]] << 32 | self._last_store[ended] + 1
        for pair, k in zip(*np.unique(pairs, return_index=True), strict=True):
            barrier, store, onward = pair >> 32, pair % 2**32 - 1, batch.flow.onward
            if store in onward(barrier) and barrier not in onward(store):
                line = self._code[store].line
                what = f"goes round this barrier, and on to the store on line {line}"
                batch.misuse("skipped", what, self._code[barrier], ended[k])
            else:
                what = "ends before this barrier, at which others of its block wait"
                batch.misuse("returned", what, self._code[barrier], ended[k])

    def _of_clusters(self, held: Queue) -> Queue:
        batch, of_thread = self._batch, self._cluster[self._block]
        clusters, group = np.unique(of_thread, return_inverse=True)
        least = np.full(len(clusters), 2**62)
        np.minimum.at(least, group[batch.alive], self._arrivals[batch.alive])
        passing = {k: t[least[group[t]] > self._departures[t]] for k, t in held.items()}
        if not len(threads := np.concatenate(list(passing.values()))):
            return {}
        self._departures[threads] += 1
        of_warp = self._cluster[self._block_of_warp]
        rows = np.flatnonzero(np.isin(of_warp, of_thread[threads]))
        live = np.isin(rows, self._warp[batch.alive])
        handed = np.maximum(self._handed[rows], 1)
        since, inits = np.where(live, handed.T, batch.journal.time)
        self._order(rows, of_warp[rows], since, np.isin(rows, self._warp[threads]))
        batch.journal.syncs[-1] = replace(batch.journal.syncs[-1], inits_since=inits)
        blocks = np.unique(self._block[threads])
        batch.joined[blocks] = True
        for block in blocks.tolist():
            batch.visited.pop(block, None)
        return {k: t for k, t in passing.items() if len(t)}

    def _order(
        self,
        rows: Array,
        groups: Array,
        since: Array | int = 0,
        waits: Array | bool = True,
    ) -> None:
        """Where `since` is 0, it is now."""
        journal, shape = self._batch.journal, rows.shape
        since = np.broadcast_to(np.where(since, since, journal.time), shape)
        masks, waits = np.broadcast_to(_ALL, shape), np.broadcast_to(waits, shape)
        sync = Sync(journal.time, self._numbers[rows], masks, groups, since, waits)
        journal.syncs.append(sync)
