package attempt

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/corbel-iam/corbel/internal/testkit"
)

var sixtyColumns = regexp.MustCompile(`.{60}`)

func TestASecretIsMaskedInEachEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`sk[a-zA-Z0-9/+ "\\é\n-]{20,150}z`).Draw(t, "secret")
		before, after := rapid.StringMatching(`[a-z:]{0,5}`).Draw(t, "before"), rapid.StringMatching(`[a-z\n]{0,3}`).Draw(t, "after")
		m, text := newMasker(map[string]string{"key": secret, "other": "unrelated"}), before+secret+after
		for _, printed := range []string{
			text, string(testkit.JSON(text)), url.QueryEscape(text), url.PathEscape(text),
			sixtyColumns.ReplaceAllString(hex.EncodeToString([]byte(text)), "$0\n"),
			sixtyColumns.ReplaceAllString(base64.StdEncoding.EncodeToString([]byte(text)), "$0\r\n"),
			base64.URLEncoding.EncodeToString([]byte(text)),
		} {
			// What stands around it takes up to 20 characters.
			if left := strings.NewReplacer(masked, "", "\r", "", "\n", "").Replace(m.text(printed)); len(left) > 20 {
				t.Fatalf("%q is left of %q", left, printed)
			}
		}
	})
}

func TestMasking(t *testing.T) {
	m := newMasker(map[string]string{"a": "abcd-efgh", "b": "efgh-ijkl\n", "c": "BEGIN\nsecond-line\nEND"})
	for raw, want := range map[string]string{
		"nothing\r\nhere":        "nothing\r\nhere",
		"<abcd-efgh-ijkl>":       "<***>",
		"abcd-efgh\nabcd-efgh\n": "***\n***\n",
		"just second-line":       "just ***",
		"\xffabcd-efgh":          "\uFFFD***",
	} {
		if got := m.text(raw); got != want {
			t.Errorf("%q: got %q, want %q", raw, got, want)
		}
	}
	filler := strings.Repeat(".", 100)
	if cut := m.head(filler+"abcd-ef", 107) + m.tail("cd-efgh"+filler, 107); cut == "" || strings.Trim(cut, ".") != "" {
		t.Errorf("of texts that were cut in a secret, got %q", cut)
	}
}

func FuzzMasker(f *testing.F) {
	f.Add("secret", "a ", " b")
	f.Add("abab", "ab", "ab\xff")
	f.Add("two\nlines", "\r", "\n")
	f.Fuzz(func(t *testing.T, secret, before, after string) {
		// One that holds a mark of the masker's own could be spelled by those.
		if len(strings.TrimSpace(secret)) < 4 || !utf8.ValidString(secret) || strings.ContainsAny(secret, "*\uFFFD") {
			t.Skip()
		}
		if got := newMasker(map[string]string{"key": secret}).text(before + secret + after); strings.Contains(got, secret) || !utf8.ValidString(got) {
			t.Fatalf("got %q", got)
		}
	})
}
