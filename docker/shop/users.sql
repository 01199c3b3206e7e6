CREATE TABLE customers (id integer PRIMARY KEY, region text NOT NULL, newsletter boolean NOT NULL);
INSERT INTO customers
SELECT n, (ARRAY['eu', 'us'])[1 + n % 2], true FROM generate_series(1, 1000) n;
CALL lab.open_to_tasks('customers');

CREATE TABLE subscriptions (
    customer_id integer REFERENCES customers,
    campaign text,
    cancelled boolean NOT NULL,
    PRIMARY KEY (customer_id, campaign)
);
-- Each customer has signed up for one or two of the four campaigns. Every fifth has cancelled.
INSERT INTO subscriptions
SELECT id, name, id % 5 = 0
FROM customers, unnest(ARRAY['kettles', 'knives', 'linen', 'pans']) WITH ORDINALITY campaign(name, n)
WHERE n - 1 IN (id % 4, id % 7);
CALL lab.open_to_tasks('subscriptions');
