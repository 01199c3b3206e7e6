-- Runs in each of the shop's databases before its own file, and empties it.
DROP SCHEMA IF EXISTS public, lab CASCADE;
CREATE SCHEMA public;
CREATE SCHEMA lab;
GRANT USAGE ON SCHEMA public, lab TO PUBLIC;

-- The gate holds advisory lock 1. A transaction waits for it once, when it first touches a row.
CREATE FUNCTION lab.pass_gate() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('lab.passed', true) IS DISTINCT FROM 'yes' THEN
        PERFORM pg_advisory_lock_shared(1);
        PERFORM pg_advisory_unlock_shared(1);
        PERFORM set_config('lab.passed', 'yes', true);
    END IF;
    RETURN true;
END $$;

-- A row security policy hides no row here. It is how ordinary SQL comes to meet the gate.
CREATE PROCEDURE lab.open_to_tasks(name regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO PUBLIC', name);
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name);
    EXECUTE format('CREATE POLICY gate ON %s USING ((SELECT lab.pass_gate()))', name);
END $$;
