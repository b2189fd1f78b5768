package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/corbel-iam/corbel/internal/control/apply"
)

// printAccess prints who gains and loses which operations.
func printAccess(out io.Writer, access apply.Access) {
	for _, shift := range access.Shifts {
		who := "The role " + printable(shift.RoleName)
		if shift.RoleID == "" {
			who = fmt.Sprintf("The permission %s, in %s,", printable(shift.Permission.String()), english.Plural(shift.Grants, "grant", ""))
		} else if shift.RoleID != shift.RoleName {
			who += " (" + printable(shift.RoleID) + ")"
		}
		printNames(out, who+" gains", shift.Gains)
		printNames(out, who+" loses", shift.Loses)
	}
	if more := access.Count - len(access.Shifts); more > 0 {
		fmt.Fprintf(out, "... and %d more roles or permissions gain or lose operations\n", more)
	}
}

// printNames gives one line to the operations that differ only in their verb.
func printNames(out io.Writer, heading string, names apply.Names) {
	if names.Count == 0 {
		return
	}
	fmt.Fprintf(out, "%s %s:\n", heading, english.Plural(names.Count, "operation", ""))
	for rest := names.Operations; len(rest) > 0; {
		stem := rest[0][:strings.LastIndex(rest[0], ":")+1]
		var verbs []string
		for ; len(rest) > 0 && rest[0][:strings.LastIndex(rest[0], ":")+1] == stem; rest = rest[1:] {
			verbs = append(verbs, rest[0][len(stem):])
		}
		text := strings.Join(verbs, ",")
		if len(verbs) > 1 {
			text = "{" + text + "}"
		}
		fmt.Fprintf(out, "    %s\n", printable(stem+text))
	}
	if more := names.Count - len(names.Operations); more > 0 {
		fmt.Fprintf(out, "    ... and %d more\n", more)
	}
}
