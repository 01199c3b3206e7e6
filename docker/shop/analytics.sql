CREATE TABLE sales (day date NOT NULL, region text NOT NULL, amount integer NOT NULL);
INSERT INTO sales
SELECT date '2026-03-01' + n % 31, (ARRAY['eu', 'us'])[1 + n % 2], 5 + n * 7919 % 200
FROM generate_series(1, 3000) n;
CALL lab.open_to_tasks('sales');

CREATE TABLE daily_sales (region text NOT NULL, day date NOT NULL, revenue bigint NOT NULL)
PARTITION BY LIST (region);
CREATE TABLE daily_sales_eu PARTITION OF daily_sales FOR VALUES IN ('eu');
CREATE TABLE daily_sales_us PARTITION OF daily_sales FOR VALUES IN ('us');
INSERT INTO daily_sales SELECT region, day, sum(amount) FROM sales GROUP BY 1, 2;
CALL lab.open_to_tasks('daily_sales');

CREATE TABLE day_totals (day date NOT NULL, revenue bigint NOT NULL);
CALL lab.open_to_tasks('day_totals');

-- Stands in for a query whose plan goes wrong on some days. It runs as its owner, whom the gate
-- does not hold, so that the seconds are its own.
CREATE TABLE reconciled (day date NOT NULL);
-- A sequence keeps its value through a rollback, so it shows that a cancelled query was tried.
CREATE SEQUENCE lab.month_ends_tried;
CREATE FUNCTION reconcile(day date) RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    IF extract(day FROM day + 1) = 1 THEN
        PERFORM nextval('lab.month_ends_tried');
        PERFORM pg_sleep(40);
    ELSIF extract(day FROM day) = 15 THEN
        PERFORM pg_sleep(2);
    END IF;
    INSERT INTO reconciled VALUES (day);
END $$;

-- One payment at each full hour, so that a count of rows is the length of an interval in hours.
-- The gate does not hold these two tables. So Airflow 2 and Airflow 3 can use them together.
CREATE TABLE payments (id integer PRIMARY KEY, paid_at timestamptz NOT NULL, cents integer NOT NULL);
INSERT INTO payments
SELECT n, timestamptz '2026-01-01 00:00+00' + (n - 1) * interval '1 hour', 500 + n * 7919 % 20000
FROM generate_series(1, 304 * 24) n;
GRANT SELECT ON payments TO PUBLIC;

-- It has no key, so that a payment which is loaded twice appears twice.
CREATE TABLE loaded_payments (LIKE payments, loaded_by text);
GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON loaded_payments TO PUBLIC;
