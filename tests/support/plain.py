"""What the tallies and the indexs should say, worked out plainly from every sample."""

from dataclasses import replace

import sqlalchemy as sa

from tuneloop.pipelines import held_back, placements, selection
from tuneloop.pipelines.methods import right_key
from tuneloop.samples import datasets, records
from tuneloop.samples.filters import PICK_SCORE
from tuneloop.store.tables import samples
from tuneloop.trainings import rows
from tuneloop.trainings.planning.sample_mix import knows, trained_targets


def every_sample(conn, workspace_id):
    """Newest first."""
    ids = conn.execute(sa.select(samples.c.id).where(samples.c.workspace_id == workspace_id)).scalars().all()
    return sorted(records.by_ids(conn, ids).values(), key=lambda one: (one.created_at, one.seq), reverse=True)


def has_tag(sample, name):
    return any(tag.key == "tag" and name in (tag.value, tag.parent) for tag in sample.tags)


def meets(sample, conditions):
    return (
        (not conditions.feedback or sample.feedback_status in conditions.feedback)
        and conditions.origin in (None, sample.origin)
        and conditions.model in (None, sample.model)
        and (conditions.since or sample.created_at) <= sample.created_at <= (conditions.until or sample.created_at)
    )


def is_in(sample, definition):
    match = all if definition.match == "all" or not definition.tags else any
    return meets(sample, definition) and match(has_tag(sample, name) for name in definition.tags)


def judged(sample):
    if sample.feedback:
        return None
    return "unscored" if not sample.judgement else "picked" if sample.judgement.score >= PICK_SCORE else "below_bar"


def is_found(sample, search):
    attributes = {tag.key: tag.value for tag in sample.tags}
    return (
        meets(sample, search)
        and search.source in (None, sample.source)
        and search.conversation_id in (None, sample.conversation_id)
        and search.reviewed in (None, bool(sample.feedback))
        and search.route in (None, sample.route)
        and search.judge in (None, judged(sample))
        and (not search.tag or has_tag(sample, search.tag))
        and not (search.untagged and sample.tags)
        and search.attributes.items() <= attributes.items()
        and (not search.text or any(search.text in message["content"] for message in sample.prompt.messages))
    )


def selected(conn, pipeline, everything):
    added = datasets.get_all(conn, pipeline.workspace_id, pipeline.settings.datasets)
    return [
        one
        for one in everything
        if meets(one, pipeline.settings.conditions)
        and (any(has_tag(one, name) for name in pipeline.tags) or any(is_in(one, each.definition) for each in added))
    ]


def choose(division, count):
    chosen, passed_over = [], []
    for members in sorted(division.free, key=lambda ids: held_back.draw_of(division.conversation_of[ids[0]])):
        if len(chosen) + len(members) <= count:
            chosen += members
        else:
            passed_over.append(members)
    return chosen + min(passed_over, key=len) if len(chosen) < count and passed_over else chosen


def sides(division):
    free = [one for members in division.free for one in members]
    groups = {"held_back": division.held_back, "trainable": division.trainable, "free": free}
    return {one: side for side, ids in (groups | {"bridge": division.bridges}).items() for one in ids}


class Index:
    def __init__(self, installation, conn, history, questions):
        """`questions` has the key of each sample's question."""
        pipeline = history.pipeline
        everyone = selection.candidates(
            installation, conn, pipeline, conn.execute(sa.select(samples.c.seq)).scalars().all()
        )
        ranked = sorted(everyone, key=lambda one: (one.reviewed_at is not None, one.reviewed_at or 0, one.seq))
        ranked.sort(key=lambda one: one.authority)
        counting = {one.subject: one for one in ranked}
        self.flaws = {one.id: one.flaw or "copy" for one in everyone if one.flaw or counting[one.subject] != one}
        sound = [one for one in everyone if one.id not in self.flaws]
        too_long = selection.too_long(
            installation, conn, pipeline.settings.model, pipeline.settings.training.method, sound
        )
        self.flaws |= dict.fromkeys(too_long, "too_long")

        def linked(one):
            return replace(one.links, question=questions.get(one.links.sample_id))

        placed = [replace(one, links=linked(one)) for one in placements.of_pipeline(conn, pipeline.id)]
        were_held = {one.links.sample_id for one in placed if one.held_back}
        of_no_use = [one for one in counting.values() if one.flaw in ("no_pair", "no_grader")]
        self.only_for_tests = [one for one in of_no_use if one.id in were_held and right_key(one.target_key)]
        self.placed = {one.links.sample_id for one in placed}
        self.division = division = held_back.divide([linked(one) for one in sound if one.id not in self.flaws], placed)
        self.usable = {one.id: one for one in sound if one.id in division.conversation_of}

        trained_on, used = rows.learned_in(conn, pipeline.id), [t for t in history.trainings if t.used_its_samples]
        self.had, self.learned = (
            trained_targets(used, trained_on),
            trained_targets(history.lineage(history.live), trained_on),
        )
        held_turns = {one.links.turn for one in placed if one.held_back}
        self.held_before = {key for key in division.held_back if self.usable[key].links.turn in held_turns}
        alike = [t for t in used if selection.target_rule(conn, pipeline).repeats(t.plan.recipe.method, t.plan.graders)]
        full_at = max((one.created_at for one in alike if one.plan.no_room_for), default=None)
        self.new = [
            one
            for one in self.usable.values()
            if not (one.id in self.held_before or knows(self.had, one) or knows(self.learned, one))
            and not (full_at and one.ready_at <= full_at)
        ]
        percent, floor = pipeline.settings.held_back_percent, installation.settings.floors.held_back
        wanted = held_back.wanted(len(self.new), percent, floor, len(self.held_before))
        self.drawn = choose(division, wanted - (len(division.held_back) - len(self.held_before)))

    def figures(self):
        remaining = [one for one in self.new if one.id not in {*self.division.held_back, *self.drawn}]
        return {
            "usable": len(self.usable),
            "held_back": len(self.division.held_back),
            "held_before": len(self.held_before),
            "new": len(self.new),
            "unreviewed": sum(one.feedback_id is None for one in self.new),
            "drawn": len(self.drawn),
            "remaining": len(remaining),
            "remaining_unreviewed": sum(one.feedback_id is None for one in remaining),
            "learned": len(self.learned),
            "not_learned": sum(knows(self.had, one) and not knows(self.learned, one) for one in self.usable.values()),
        }

    def to_plan_from(self, index, counts, trigger):
        """Every sample that may be trained on, and those held back, in order."""
        trainable, held = self.division.trainable, self.division.held_back
        if trigger == "second_model":
            trainable = [one for one in trainable if one in self.placed]
        else:
            free = {one for members in self.division.free for one in members}
            drawn = [] if not trainable and free <= set(self.drawn) else self.drawn
            trainable, held = [*trainable, *free - set(drawn)], [*held, *drawn]
        return [self.usable[one] for one in trainable], [self.usable[one] for one in held], 0
