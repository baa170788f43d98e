"""A small job with two ordinary mistakes, for `make demo`. It knows nothing of perch."""

import itertools
import json
import sqlite3

Order = tuple[int, int, int]
history: list[str] = []


def open_shop() -> sqlite3.Connection:
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE orders (id, customer, amount)")
    db.executemany("INSERT INTO orders VALUES (?,?,?)", ((i, i % 997, i) for i in range(50000)))
    return db


def orders_of(db: sqlite3.Connection, customer: int) -> list[Order]:
    return db.execute("SELECT * FROM orders WHERE customer = ?", (customer,)).fetchall()


def send_invoice(customer: int, orders: list[Order]) -> None:
    invoice = json.dumps({"customer": customer, "orders": orders}, indent=4)
    history.append(invoice)


def main() -> None:
    db = open_shop()
    print("ready", flush=True)
    for customer in itertools.cycle(range(997)):
        send_invoice(customer, orders_of(db, customer))


if __name__ == "__main__":
    main()
