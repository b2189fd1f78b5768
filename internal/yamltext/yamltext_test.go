package yamltext

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func described(node *yaml.Node) string {
	tree, err := Decode(node)
	return fmt.Sprint(node.Line, tree, err != nil)
}

func items(text string, minBytes, maxBytes int) (all []string, _ error) {
	r := NewReader([]byte(text), 8)
	r.pieceBytes = minBytes
	err := r.Items(maxBytes, func(item *yaml.Node, _ int) error {
		all = append(all, described(item))
		return nil
	})
	return all, err
}

func itemsOfWhole(text string) (all []string, _ error) {
	err := NewReader([]byte(text), 8).Documents(func(root *yaml.Node) error {
		if root.Kind != yaml.SequenceNode {
			all = append(all, described(root))
			return nil
		}
		for _, item := range root.Content {
			all = append(all, described(item))
		}
		return nil
	})
	return all, err
}

var shapes = []string{
	"- {<<: *base, id: 007}\n", "- a: b\n  list:\n  - c\n  - d\n", "- |+\n  - text\n  ---\n\n", "-\n  - a\n  - b\n", "- \"a\n  - b\"\n",
	"- a\n  - b\n", "- [a,\n  -b]\n", "- &base {again: x}\n", "-\n", "\n# - no item\n",
}

// Cut wherever it can be, a file is refused, or says what it does whole.
func FuzzPieces(f *testing.F) {
	for _, shape := range shapes {
		f.Add("- &base {a: b}\n" + shape + "- c\n...\n%YAML 1.1\n---\n" + shape)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := items(text, 1, len(text))
		if want, wholeErr := itemsOfWhole(text); err == nil && wholeErr == nil && !slices.Equal(got, want) {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}

// Long comments put the ends of pieces at every kind of line.
func TestAFileReadsInPiecesAsItDoesWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	comment := func() string { return "#" + strings.Repeat("x", random.IntN(pieceBytes)) + "\n" }
	for range 10 {
		text := "- &base {kind: user}\n"
		for range 10 {
			text += []string{"---\n", "--- # next\n", "...\n%YAML 1.1\n" + comment() + "---\n"}[random.IntN(3)]
			if random.IntN(3) == 0 {
				text += "list:\n- a\n" + comment() + "- b\n"
				continue
			}
			indent := strings.Repeat(" ", random.IntN(3))
			for range 6 {
				for line := range strings.Lines(shapes[random.IntN(len(shapes))]) {
					text += indent + line
				}
				text += []string{"", comment()}[random.IntN(2)]
			}
		}
		if random.IntN(2) == 0 {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		want := testkit.Must(itemsOfWhole(text))
		if got := testkit.Must(items(text, pieceBytes, 8*pieceBytes)); len(text) <= 8*pieceBytes || !slices.Equal(got, want) {
			t.Fatalf("of %d bytes\ngot  %q\nwant %q", len(text), got, want)
		}
	}
}

func TestAFaultInALaterPieceNamesItsLine(t *testing.T) {
	above := strings.Repeat("- "+strings.Repeat("a", 1000)+"\n", 100)
	for text, want := range map[string]string{
		"- {a: b,\n  a: c}":                        `line 102: field "a" is given twice`,
		"- a: b\n\tc: d":                           "line 102: malformed YAML",
		"- *absent":                                "line 101: malformed YAML: unknown anchor",
		"- &a [*a]":                                "line 101: aliases repeat",
		"- a\n- " + strings.Repeat("a", 1999):      "line 102: an item of a list",
		"---\n[" + strings.Repeat("a,\n", 1000):    "line 101: an item of a list",
		"---\na:\n" + strings.Repeat("- a\n", 500): "line 101: an item of a list",
	} {
		if _, err := items(above+text, pieceBytes, 2000); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}
