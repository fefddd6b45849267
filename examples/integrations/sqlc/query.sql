-- name: AddWanted :copyfrom
INSERT INTO wanted (id, quantity) VALUES ($1, $2);

-- name: ListWanted :many
SELECT p.name, w.quantity FROM products p JOIN wanted w USING (id) ORDER BY p.id;
