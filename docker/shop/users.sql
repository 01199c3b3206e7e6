CREATE TABLE customers (id integer PRIMARY KEY, region text NOT NULL, newsletter boolean NOT NULL);
INSERT INTO customers
SELECT n, (ARRAY['eu', 'us'])[1 + n % 2], true FROM generate_series(1, 1000) n;
CALL lab.open_to_tasks('customers');
