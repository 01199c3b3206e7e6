CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL,
    day date NOT NULL,
    total numeric(8, 2) NOT NULL,
    status text NOT NULL
);
INSERT INTO orders
SELECT n, 1 + n * 37 % 1000, date '2026-03-01' + n % 31, 5 + n * 7919 % 20000 / 100.0, 'paid'
FROM generate_series(1, 3000) n;
CALL lab.open_to_tasks('orders');
