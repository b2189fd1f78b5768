package attempt

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// masked stands where a secret was.
const masked = "***"

// minLineBytes is the length from which one line of a secret is masked by itself.
const minLineBytes = 8

// masker hides secrets, in the forms in which programs commonly print them.
type masker struct{ forms []string }

func newMasker(secrets map[string]string) (m masker) {
	for _, value := range secrets {
		quoted, _ := jsontext.AppendQuote(nil, value) // it came in JSON
		m.forms = append(m.forms, value, strings.TrimSpace(value), string(quoted[1:len(quoted)-1]), url.QueryEscape(value), hex.EncodeToString([]byte(value)))
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			// The last group depends on what follows the secret.
			for _, text := range []string{value, value + "\n", value[:len(value)/3*3]} {
				m.forms = append(m.forms, encoding.EncodeToString([]byte(text)))
			}
		}
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minLineBytes {
				m.forms = append(m.forms, line)
			}
		}
	}
	slices.Sort(m.forms)
	m.forms = slices.DeleteFunc(slices.Compact(m.forms), func(form string) bool { return form == "" })
	return m
}

// text returns raw as UTF-8 with no secret in it. Two that overlap are both hidden whole.
func (m masker) text(raw string) string {
	var hidden []bool
	for _, form := range m.forms {
		for at := 0; ; at += len(form) {
			i := strings.Index(raw[at:], form)
			if i < 0 {
				break
			}
			if at += i; hidden == nil {
				hidden = make([]bool, len(raw))
			}
			for j := range len(form) {
				hidden[at+j] = true
			}
		}
	}
	if hidden != nil {
		var shown strings.Builder
		for i, hide := range hidden {
			if !hide {
				shown.WriteByte(raw[i])
			} else if i == 0 || !hidden[i-1] {
				shown.WriteString(masked)
			}
		}
		raw = shown.String()
	}
	return strings.ToValidUTF8(raw, "\uFFFD")
}

// longest is how much of a secret could be left where a text was cut.
func (m masker) longest() (n int) {
	for _, form := range m.forms {
		n = max(n, len(form))
	}
	return n
}

// head is text for the start of something, of which up to limit bytes were kept.
func (m masker) head(raw string, limit int) string {
	text := m.text(raw)
	if len(raw) >= limit {
		text, _ = Clip(text, max(0, len(text)-m.longest()))
	}
	return text
}

// tail is text for the end of something, of which up to limit bytes were kept.
func (m masker) tail(raw string, limit int) string {
	text := m.text(raw)
	if len(raw) >= limit {
		text = strings.ToValidUTF8(text[min(len(text), m.longest()):], "")
	}
	return text
}
