CREATE TABLE products (id bigint PRIMARY KEY, name text NOT NULL);

-- For sqlc's eyes only. Keep it out of your migrations: pgtemp makes this table.
CREATE TABLE wanted (id bigint NOT NULL, quantity int NOT NULL);
