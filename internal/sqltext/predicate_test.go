package sqltext

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReplaceColumnsFindsOnlyColumns(t *testing.T) {
	for expression, want := range map[string]string{
		`lower((email)::text)`:                       `lower((<email>)::text)`,
		`(("A b" IS NULL) AND (kind = 'a'::s.kind))`: `((<A b> IS NULL) AND (<kind> = 'a'::s.kind))`,
		`((zone)::timestamp(0) with time zone > at)`: `((<zone>)::timestamp(0) with time zone > <at>)`,
		`EXTRACT(year FROM day)`:                     `EXTRACT(year FROM <day>)`,
		`f(days => days, (name COLLATE "C"))`:        `f(days => <days>, (<name> COLLATE "C"))`,
	} {
		t.Run(expression, func(t *testing.T) {
			require.Equal(t, want, ReplaceColumns(expression, false, func(name string) string { return "<" + name + ">" }))
		})
	}
}
