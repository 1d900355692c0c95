"""The layer of earlier messages that matter most, whatever this turn is about."""

from dataclasses import replace

from context_broker.jobs.kinds import Job
from context_broker.windows.draft import Draft, Item, Layer
from context_broker.windows.history.tiered import history, history_need
from context_broker.windows.layers import priority
from context_broker.windows.layers.builder import LayerBuilder
from context_broker.windows.layers.priority import Score
from context_broker.windows.records import SQL
from context_broker.windows.source import Source

# Recency halves over this many messages.
HALF_LIFE_MESSAGES = 200
SHORT_ITEM_TOKENS = 15


def _candidates(source: Source, start: int, limit: int) -> list[Score]:
    """Of what `conv_compress` took out, only standing requests: the rest would undo its work."""

    def best(before: int) -> list[Score]:
        return list(map(Score._make, source.rows(SQL["best_scored"], before=before, limit=limit)))

    if start > source.window.compressed_through + 1:
        return best(start)
    usual = history(source, source.history_tokens, uncompressed=True).first_sequence
    standing = (score for score in best(start) if score.importance == priority.STANDING)
    return list({*best(min(usual, start)), *standing})


class PersistentLayer(LayerBuilder):
    """It depends only on where the verbatim text starts, so it changes when the summaries do."""

    heading = "Earlier messages worth keeping"
    late, follows_compaction = False, True

    def prepare(self, job: Job) -> bool:
        need = history_need(self.source, self.source.history_tokens)
        return need is not None and priority.score_next(self.source, need, job)

    def layer(self, history: Draft) -> Layer:
        layer = super().layer(history)
        methods = sorted({str(item.details["method"]) for item in layer.items})
        return replace(layer, method=", ".join(methods) or None)

    def items(self, history: Draft) -> list[Item]:
        source, start = self.source, history.first_sequence
        if not (last := source.last_before(start)):
            return []
        limit = int(self.share * source.room) // SHORT_ITEM_TOKENS + 1
        scores = _candidates(source, start, limit)
        if priority.scored_through(source) < last:
            source.wants_assembly = True
            source.warnings.append("Priorities are behind: some older messages are not scored yet.")
        weights = vars(source.build_type.priority_weights)
        ranked = []
        for score in scores:
            values = {
                "recency": 0.5 ** ((start - score.sequence_number) / HALF_LIFE_MESSAGES),
                "frequency": score.frequency,
                "importance": score.importance,
                "user_interaction": float(score.by_user),
                "sentiment": score.sentiment,
            }
            signals = {name: round(weights[name] * value, 4) for name, value in values.items()}
            # What the user asked to have remembered must not lose to whatever is merely recent.
            standing = score.importance == priority.STANDING and weights["importance"] > 0
            ranked.append((standing, sum(signals.values()), score.sequence_number, signals, score))
        items: dict[str, Item] = {}
        for standing, total, sequence, signals, score in sorted(ranked, reverse=True)[:limit]:
            details = {
                "sequence_number": sequence,
                "score": total,
                "signals": signals,
                "standing": standing,
                "method": score.method,
            }
            item = Item(score.line, [score.message_id], order=sequence, details=details)
            items.setdefault(score.line.partition(" ")[2], item)
        return list(items.values())
