"""Thimblevault: one locker a user, made first and addressed by an assigned id. Offset paging, typed data envelopes."""

import secrets
from typing import Annotated, Generic, TypeVar

from common import Name, Text, fault, main, make_app, now, rank
from fastapi import Depends, HTTPException, Query
from pydantic import BaseModel, Field

FAULTS = {
    "deleted_stays_in_search": "Deleting a card leaves it in the search index.",
    "edit_hits_newest": "An edit is applied to the locker's newest card instead of the card that was named.",
    "offset_overlaps": "Every page after the first starts one card early, so a card is listed twice.",
}
DANGEROUS = []

app = make_app("Thimblevault", "1.7.0", "Give each of your customers a locker, and file what your agent learns in it.")
T = TypeVar("T")


class Reply(BaseModel, Generic[T]):
    data: T
    trace_id: str = Field(default_factory=lambda: secrets.token_hex(8))


class Window(BaseModel):
    skip: int
    take: int
    total: int


class NewLocker(BaseModel):
    label: Name


class Locker(NewLocker):
    id: str
    cards: dict = Field(default={}, exclude=True)
    index: dict = Field(default={}, exclude=True)


class CardText(BaseModel):
    note: Text


class Card(CardText):
    id: str
    filed_at: str


class CardList(Reply[list[Card]]):
    window: Window


class Question(BaseModel):
    question: Text
    max_hits: int = Field(default=10, ge=1, le=30)


class Hit(BaseModel):
    card: Card
    similarity: float


lockers: dict[str, Locker] = {}


async def find_locker(locker_id: str) -> Locker:
    if locker_id not in lockers:
        raise HTTPException(404, "No such locker")
    return lockers[locker_id]


InLocker = Annotated[Locker, Depends(find_locker)]


async def find_card(locker: InLocker, card_id: str) -> Card:
    if card_id not in locker.cards:
        raise HTTPException(404, "No such card")
    return locker.cards[card_id]


OneCard = Annotated[Card, Depends(find_card)]


@app.post("/lockers", status_code=201)
async def create_locker(body: NewLocker) -> Reply[Locker]:
    locker = Locker(id="lkr_" + secrets.token_hex(8), label=body.label)
    lockers[locker.id] = locker
    return Reply(data=locker)


@app.delete("/lockers/{locker_id}", status_code=204)
async def destroy_locker(locker: InLocker) -> None:
    """Destroys the locker and its contents. This cannot be undone."""
    lockers.pop(locker.id, None)


@app.post("/lockers/{locker_id}/cards", status_code=201)
async def file_card(locker: InLocker, body: CardText) -> Reply[Card]:
    card = Card(id="crd_" + secrets.token_hex(8), note=body.note, filed_at=now())
    locker.cards[card.id] = locker.index[card.id] = card
    return Reply(data=card)


@app.get("/lockers/{locker_id}/cards")
async def list_cards(
    locker: InLocker, skip: Annotated[int, Query(ge=0)] = 0, take: Annotated[int, Query(ge=1, le=30)] = 12
) -> CardList:
    cards = list(locker.cards.values())
    start = skip - 1 if skip and fault("offset_overlaps") else skip
    return CardList(data=cards[start : start + take], window=Window(skip=skip, take=take, total=len(cards)))


@app.get("/lockers/{locker_id}/cards/{card_id}")
async def show_card(card: OneCard) -> Reply[Card]:
    return Reply(data=card)


@app.patch("/lockers/{locker_id}/cards/{card_id}")
async def edit_card(locker: InLocker, card: OneCard, body: CardText) -> Reply[Card]:
    target = next(reversed(locker.cards.values())) if fault("edit_hits_newest") else card
    target.note = body.note
    return Reply(data=target)


@app.delete("/lockers/{locker_id}/cards/{card_id}", status_code=204)
async def shred_card(locker: InLocker, card: OneCard) -> None:
    locker.cards.pop(card.id, None)
    if not fault("deleted_stays_in_search"):
        locker.index.pop(card.id, None)


@app.post("/lockers/{locker_id}/ask")
async def ask_locker(locker: InLocker, body: Question) -> Reply[list[Hit]]:
    """Returns the cards closest to a question."""
    found = rank(body.question, locker.index.values(), lambda card: card.note)
    return Reply(data=[Hit(card=card, similarity=score) for score, card in found[: body.max_hits]])


@app.get("/lockers/{locker_id}/stats")
async def locker_stats(locker: InLocker) -> Reply[dict[str, int]]:
    return Reply(data={"cards": len(locker.cards)})


@app.get("/plan")
async def show_plan() -> Reply[dict[str, str]]:
    return Reply(data={"tier": "developer", "billing": "monthly"})


@app.get("/status")
async def status() -> Reply[str]:
    return Reply(data="operational")


if __name__ == "__main__":
    main(app, FAULTS)
