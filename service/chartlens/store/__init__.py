"""The database: its tables, transactions, patients, notes and queue."""
