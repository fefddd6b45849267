package sqltext

// Conditions returns the conditions that a predicate joins with AND, but for those with an
// identifier that skip picks. The predicate must be as pg_get_expr prints it, with every
// operation in parentheses.
func Conditions(predicate string, backslashes bool, skip func(identifier string) bool) (kept []string) {
	l := lexer{src: predicate, backslashes: backslashes}
	depth, start, skipped := 0, 0, false
	end := func(at int) {
		if !skipped && at > start {
			kept = append(kept, predicate[start:at])
		}
	}
	for t := l.next(); t.kind != endOfText; t = l.next() {
		switch {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case t.is("and") && depth == 1 && predicate[0] == '(':
			start = max(start, 1)
			end(t.start)
			start, skipped = t.end(), false
		case t.isIdentifier():
			skipped = skipped || skip(t.identifier())
		}
	}
	end(len(predicate) - min(start, 1)) // a list ends with its parenthesis
	return kept
}
