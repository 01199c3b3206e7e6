"""A model of a Snowflake-style warehouse. docs/resources.md gives the source of each rule."""
