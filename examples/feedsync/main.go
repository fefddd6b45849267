// Feedsync streams a supplier's CSV feed into a table of products, and stores each product's tags under its id.
package main

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"os"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

const schema = `
CREATE TABLE IF NOT EXISTS products (
	id int8 GENERATED ALWAYS AS IDENTITY PRIMARY KEY, supplier int NOT NULL, sku text NOT NULL,
	cents int NOT NULL, gone_at timestamptz, UNIQUE (supplier, sku));
CREATE TABLE IF NOT EXISTS tags (product_id int8 REFERENCES products, tag text, PRIMARY KEY (product_id, tag))`

const (
	monday  = "fig,200,dried sweet\npear,300,\nplum,500,stone\n"
	tuesday = "fig,200,dried sweet\npear,350,\nquince,cheap,\nsloe,100,stone wild\n"
)

type product struct {
	ID       int64
	Supplier int
	SKU      string
	Cents    int32
}

type tag struct {
	ProductID *int64 // points into its product, so it has the id once Returning has set that
	Tag       string
}

func main() {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, schema)
	check(err)
	for _, text := range []string{monday, tuesday} {
		check(syncFeed(ctx, conn, &feed{supplier: 7, lines: csv.NewReader(strings.NewReader(text))}))
	}
}

func syncFeed(ctx context.Context, conn *pgx.Conn, f *feed) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		synced, err := pgtemp.SyncSeq(ctx, tx, "products", f.products(),
			pgtemp.Key("supplier", "sku"), pgtemp.Within("t.supplier = $1", f.supplier),
			pgtemp.SoftDelete("gone_at"), pgtemp.SkipUnchanged(), pgtemp.Returning("id"))
		if err != nil {
			return err
		}
		tagged, err := pgtemp.Insert(ctx, tx, "tags", f.tags, pgtemp.SkipConflicts())
		if err != nil {
			return err
		}
		fmt.Printf("products: %+v; new tags: %d\n", synced, tagged.Inserted)
		return nil
	})
}

// feed is a CSV with the columns sku, cents and tags.
type feed struct {
	supplier int
	lines    *csv.Reader
	tags     []tag
}

// progressEvery would be some thousands for a real feed.
const progressEvery = 3

// products streams the feed. A rejected line is missing from it, so the sync marks that product as gone.
// A file that is not CSV ends the stream with an error, and then nothing is written.
func (f *feed) products() iter.Seq2[*product, error] {
	f.lines.FieldsPerRecord = 3
	return func(yield func(*product, error) bool) {
		for line := 1; ; line++ {
			record, err := f.lines.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if line%progressEvery == 0 {
				fmt.Printf("read %d lines\n", line)
			}
			p, err := f.parse(record)
			if err != nil {
				fmt.Printf("line %d rejected: %v\n", line, err)
			} else if !yield(p, nil) {
				return
			}
		}
	}
}

func (f *feed) parse(record []string) (*product, error) {
	cents, err := strconv.ParseInt(record[1], 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%q is not a price", record[1])
	}
	p := &product{Supplier: f.supplier, SKU: record[0], Cents: int32(cents)}
	for name := range strings.FieldsSeq(record[2]) {
		f.tags = append(f.tags, tag{&p.ID, name})
	}
	return p, nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
