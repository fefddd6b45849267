package fold

import "github.com/gopgtemp/go-pgtemp/internal/catalog"

// steerPlan returns the array of = ANY in a form that keeps a prepared statement off a bad generic plan.
//
// A generic plan takes any array for 10 elements, so it looks cheap. Where no index serves, it
// then searches the whole array for every row, while a custom plan hashes it. The second argument
// of COALESCE never runs, because the array is never NULL. A custom plan drops it, and a generic
// plan is charged for it.
func steerPlan(array string, element catalog.ParamType, plainSelect bool) string {
	// This is charged once, at more than any custom plan costs. In a join, the wrong
	// number of rows is enough to make a plan bad.
	charge := "ARRAY(SELECT NULL::" + element.Name +
		" FROM pg_catalog.generate_series(1, 1000000000000) AS prefer_custom_plan WHERE " + array + " IS NULL)"
	if plainSelect {
		// This costly function is charged once for an index scan, and for every row of a filter.
		// So an index scan is spared the planning, which for a long list takes as long as the scan.
		charge = "CASE WHEN pg_catalog.to_tsvector('prefer an index') IS NULL THEN " + array + " END"
	}
	return "COALESCE(" + array + ", " + charge + ")"
}
