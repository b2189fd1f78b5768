package job

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	plainDelimiter = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)
	dropQuotes     = strings.NewReplacer(`'`, "", `"`, "", `\`, "")
	escapeDocument = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
)

// delimiter returns the word that ends a here-document, and whether it is written with quotes.
func delimiter(document *syntax.Redirect) (name string, quoted bool) {
	var written strings.Builder
	_ = syntax.NewPrinter().Print(&written, document.Word) // a Builder does not fail
	name = dropQuotes.Replace(written.String())
	return name, name != written.String()
}

// unquoteDocuments rewrites each here-document that has a quoted delimiter and a placeholder.
// A shell expands nothing in such a one, so it loses its quotes and its text is escaped.
func unquoteDocuments(line string, places map[int]place) string {
	edits := make(map[syntax.Node]string)
	for _, place := range places {
		if document := place.document; document != nil && edits[document.Word] == "" {
			name, _ := delimiter(document)
			edits[document.Word] = " " + name + " "
			edits[document.Hdoc] = escapeDocument.Replace(line[document.Hdoc.Pos().Offset():document.Hdoc.End().Offset()])
		}
	}
	lastFirst := func(a, b syntax.Node) int { return cmp.Compare(b.Pos().Offset(), a.Pos().Offset()) }
	for _, node := range slices.SortedFunc(maps.Keys(edits), lastFirst) {
		line = line[:node.Pos().Offset()] + edits[node] + line[node.End().Offset():]
	}
	return line
}
