"""Made-up devices, the same on every call."""

import hashlib

import sqlalchemy

SELECT_ALL = "SELECT id, token, platform, user_id FROM devices"


def token_of(number, platform, start=""):
    digits = f"{start}0{hashlib.sha256(str(number).encode()).hexdigest()[1 + len(start) :]}"
    if platform == "expo":
        return f"ExponentPushToken[{digits[:22]}]"
    return digits if platform == "apns" else f"{digits[:22]}:APA91b{digits}{digits}"


def devices(count, platforms=("apns", "fcm"), start=1):
    for number in range(start, start + count):
        platform = platforms[number % len(platforms)]
        yield {
            "id": number,
            "token": token_of(number, platform),
            "platform": platform,
            "user_id": number // 2,
        }


def fill_table(database, rows, id_type="INTEGER PRIMARY KEY", token_type="TEXT"):
    database.execute(
        "DROP TABLE IF EXISTS devices",
        f"CREATE TABLE devices (id {id_type}, token {token_type}, platform TEXT, user_id INTEGER)",
    )
    if database.dialect == "postgresql":
        _copy(database, rows)
        return
    insert = sqlalchemy.text("INSERT INTO devices VALUES (:id, :token, :platform, :user_id)")
    rows = iter(rows)
    with database.engine.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
        while chunk := [row for _, row in zip(range(20_000), rows, strict=False)]:
            connection.execute(insert, chunk)
        connection.commit()


def _copy(database, rows):
    """Loads PostgreSQL's table with COPY, since its driver sends one INSERT for each row."""
    with database.engine.connect() as connection:
        cursor = connection.connection.cursor()
        with cursor.copy("COPY devices FROM STDIN") as table:
            for row in rows:
                table.write_row([row[name] for name in ("id", "token", "platform", "user_id")])
