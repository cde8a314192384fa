"""The project as queries that remember their answers, and which files those rest on."""
