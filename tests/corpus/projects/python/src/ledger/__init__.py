import sqlite3
from contextlib import closing

import sqlparse


def migrate(database, script):
    with closing(sqlite3.connect(database)) as connection, connection:
        for statement in sqlparse.split(script):
            connection.execute(statement)
