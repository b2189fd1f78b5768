package content

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"regexp"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
)

type dialect int

const (
	sqlite dialect = iota
	postgres
)

// Statement is SQL that reaches the rows of one tenant, which is its $1.
type Statement struct{ text [postgres + 1]string }

var (
	tableUse   = regexp.MustCompile(`(?i)\bcorbel_[a-z_]+`)
	tenantMove = regexp.MustCompile(`(?i)(\bSET|,) tenant =`)
	tenantTest = regexp.MustCompile(`\btenant = \$1\b`)
	tenantRow  = regexp.MustCompile(`^INSERT INTO corbel_[a-z_]+ (AS \w+ )?\(tenant,[^)]*\) (VALUES \(|SELECT )\$1,`)
	listMacro  = regexp.MustCompile(`\bLIST\((\$\d+)\)`)
)

// Scoped returns a statement. It panics, and so stops the program at its start,
// unless each use of a table comes with "tenant = $1", or inserts $1 as the tenant,
// and no row's tenant is set. That catches a slip; it does not parse SQL.
//
// LIST($2) stands for a table whose column "value" has the strings of a List.
func Scoped(text string) Statement {
	text = strings.Join(strings.Fields(text), " ")
	bound := len(tenantTest.FindAllString(text, -1)) + len(tenantRow.FindAllString(text, 1))
	if tables := len(tableUse.FindAllString(text, -1)); tables == 0 || bound < tables || tenantMove.MatchString(text) {
		panic("content: a statement is not bound to its tenant: " + text)
	}
	return Statement{[...]string{
		sqlite:   listMacro.ReplaceAllString(text, `json_each($1)`),
		postgres: listMacro.ReplaceAllString(text, `json_array_elements_text(CAST($1 AS json))`),
	}}
}

// List returns the argument for a LIST.
func List(values []string) string {
	text, _ := json.Marshal(values, jsontext.AllowInvalidUTF8(true)) // nothing else could fail it
	return string(text)
}

// Contains returns the argument for LIKE $n ESCAPE '\' that finds text anywhere in a lower-case value.
func Contains(text string) string {
	return "%" + strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`, "\x00", "").Replace(strings.ToLower(text)) + "%"
}

// Time is an Instant in a column. Zero is stored as zero.
type Time iam.Instant

// Value implements driver.Valuer.
func (t Time) Value() (driver.Value, error) {
	if t == 0 {
		return int64(0), nil
	}
	return iam.Instant(t).Time().UnixMicro(), nil
}

// Scan implements sql.Scanner.
func (t *Time) Scan(src any) error {
	var micros sql.NullInt64
	err := micros.Scan(src)
	if *t = 0; micros.Int64 != 0 {
		*t = Time(iam.InstantOfMicros(micros.Int64))
	}
	return err
}

// JSON returns the destination of a column that holds value as JSON. An empty one leaves it as it is.
func JSON[T any](value *T) sql.Scanner { return jsonColumn[T]{value} }

type jsonColumn[T any] struct{ value *T }

func (c jsonColumn[T]) Scan(src any) error {
	var text sql.NullString
	if err := text.Scan(src); err != nil || text.String == "" {
		return err
	}
	return json.Unmarshal([]byte(text.String), c.value)
}
