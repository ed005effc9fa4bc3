"""Decides, by their faces, whether top-level photos with similar file names are one person.

Files with equal stems are always one person. A file stays with the enrolled person who is named
by its stem, so that a rerun moves nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from faceroll.client.results import Named
from faceroll.names import MAX_NAME_LENGTH, build_match_key
from faceroll.transfer.face_comparison import FaceComparer, iter_spanning_tree_edges
from faceroll.transfer.file_names import (
    FileName,
    build_group_key,
    parse_file_name,
    select_person_name,
)


class Target(NamedTuple):
    """The person to enroll a photo as, who may be new."""

    name: str
    external_id: str | None = None


@dataclass(eq=False)
class Member:
    """The files of a group that have one stem."""

    file_name: FileName
    paths: list[Path]
    owner: Named | None = None  # the enrolled person whom the stem names or the face matches
    target: Target = field(init=False)
    is_disputed: bool = False  # `target` is a new person, apart from others with this name

    def __post_init__(self) -> None:
        self.target = Target(self.file_name.stem.strip()[:MAX_NAME_LENGTH])


@dataclass
class NameGroup:
    """Files whose names differ only in numbers, separators and copy suffixes."""

    members: list[Member]
    people: list[Named]  # enrolled people whose names belong to the group

    @property
    def base_people(self) -> list[Named]:
        """The people whose name has no number or copy suffix."""
        key = build_group_key(self.members[0].file_name.base)
        return [person for person in self.people if build_group_key(person["name"]) == key]

    @property
    def has_conflict(self) -> bool:
        return any(member.is_disputed for member in self.members)

    def find_merge_survivor(self) -> Named | None:
        """Return the enrolled person who remains if the user declares the group one person."""
        owners = [member.owner for member in self.members if member.owner]
        base_people = self.base_people
        return next(chain((o for o in owners if o in base_people), base_people, owners), None)

    def select_merged_target(self) -> Target:
        """Return the merged person's name. A survivor keeps theirs, unless it has a suffix."""
        survivor = self.find_merge_survivor()
        name = select_person_name(member.file_name for member in self.members)
        if survivor is None:
            return Target(name)
        owner_ids = {member.owner["id"] for member in self.members if member.owner}
        is_taken = any(build_match_key(p["name"]) == build_match_key(name) for p in self.people)
        keeps_name = survivor in self.base_people or len(owner_ids) < 2 or is_taken
        return Target(survivor["name"] if keeps_name else name, survivor["external_id"])


def build_name_groups(paths: Iterable[Path], people: Iterable[Named]) -> list[NameGroup]:
    people_by_key = _group_by(people, lambda person: parse_file_name(person["name"]).group_key)
    members = [
        Member(parse_file_name(same_stem[0].stem), same_stem)
        for same_stem in _group_by(paths, lambda path: build_match_key(path.stem)).values()
    ]
    # A file without a suffix has the first claim to its name.
    members.sort(key=lambda member: member.file_name.stem != member.file_name.base)
    return [
        NameGroup(group, people_by_key.get(key, []))
        for key, group in _group_by(members, lambda member: member.file_name.group_key).items()
    ]


def assign_targets(group: NameGroup, comparer: FaceComparer) -> NameGroup:
    """Set each member's target, so that different faces never share one."""
    named_members = _assign_owners(group, comparer)
    if all(member.owner or member in named_members for member in group.members):
        return group
    clusters = _cluster_members(group, comparer)
    parts = list(_split_minority_clusters(clusters))
    has_conflict = len(parts) > 1 or bool(group.base_people)
    taken_keys = {build_match_key(person["name"]) for person in group.people}
    stem_keys = {build_match_key(member.file_name.stem) for member in group.members}
    for part in parts:
        if owner := next((member.owner for member in part if member.owner), None):
            target = Target(owner["name"], owner["external_id"])
        else:
            other_keys = stem_keys - {build_match_key(member.file_name.stem) for member in part}
            target = _select_new_target(part, taken_keys | other_keys, has_conflict)
            taken_keys.add(build_match_key(target.name))
        for member in part:
            if not member.owner and member not in named_members:
                member.target = target
                member.is_disputed = has_conflict and not owner
    return group


def _assign_owners(group: NameGroup, comparer: FaceComparer) -> set[Member]:
    """Return the members whose stem is an enrolled name, even one that several people share."""
    people_by_name = _group_by(group.people, lambda person: build_match_key(person["name"]))
    base_people, named_members = group.base_people, set()
    for member in group.members:
        if namesakes := people_by_name.get(build_match_key(member.file_name.stem)):
            member.owner = namesakes[0] if len(namesakes) == 1 else None
            named_members.add(member)
            continue
        originals = people_by_name.get(build_match_key(member.file_name.original), [])
        candidates = originals + base_people
        if any(person not in candidates for person in group.people):
            # Identify finds a person with a numbered name, without verifying each of them.
            person_ids = comparer.identify_person_ids(member.paths[0])
            candidates += [person for person in group.people if person["id"] in person_ids]
        for person in {person["id"]: person for person in candidates}.values():
            if any(comparer.matches_person(path, person) for path in member.paths):
                member.owner, member.target = person, Target(person["name"], person["external_id"])
                break
    return named_members


def _cluster_members(group: NameGroup, comparer: FaceComparer) -> list[list[Member]]:
    """Cluster by face. A member without a usable face is omitted: enroll will reject it."""
    if len(group.members) == 1 and not group.people:
        return [group.members]
    members, paths, embeddings = [], [], []
    for member in group.members:
        for path in member.paths:
            if (embedding := comparer.fetch_embedding(path)) is not None:
                members.append(member)
                paths.append(path)
                embeddings.append(embedding)
                break
    labels = list(range(len(members)))
    for index, parent in iter_spanning_tree_edges(embeddings):
        if comparer.matches_photo(paths[index], paths[parent]):
            labels[index] = labels[parent]
    label_by_member = dict(zip(members, labels, strict=True))
    return list(_group_by(members, label_by_member.get).values())


def _split_minority_clusters(clusters: list[list[Member]]) -> Iterator[list[Member]]:
    """Among `Guest 1` to `Guest 200`, some pairs match by chance: trust only a majority."""
    member_count = sum(map(len, clusters))
    for cluster in clusters:
        if 2 * len(cluster) > member_count:
            yield cluster
        else:
            yield from _group_by(cluster, lambda m: build_match_key(m.file_name.original)).values()


def _select_new_target(
    members: Sequence[Member], taken_keys: set[str], has_conflict: bool
) -> Target:
    file_names = [member.file_name for member in members]
    preferred_name = select_person_name(file_names, is_whole_group=not has_conflict)
    for name in (preferred_name, file_names[0].original):
        if build_match_key(name) not in taken_keys:
            return Target(name)
    return members[0].target


def _group_by[Item, Key: Hashable](
    items: Iterable[Item], get_key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return dict(groups)
