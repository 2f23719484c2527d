-- psql runs this once, as the superuser, when the trial's database is made.
\getenv password CARPOOL_PASSWORD
CREATE ROLE carpool LOGIN PASSWORD :'password';
CREATE SCHEMA carpool AUTHORIZATION carpool;

CREATE TABLE product_prices (product_id bigint PRIMARY KEY, version bigint, price numeric(18, 2));
GRANT SELECT, INSERT, UPDATE, DELETE ON product_prices TO carpool;
