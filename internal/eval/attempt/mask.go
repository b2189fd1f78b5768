package attempt

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json/jsontext"
	"net/url"
	"slices"
	"strings"
)

// masked stands where a secret was.
const masked = "***"

// minPartBytes is the length from which a part of a secret, such as one line, is masked by itself.
const minPartBytes = 8

// masker hides secrets, in the forms in which programs commonly print them.
// Line breaks do not count, since base64 and hex are often wrapped.
type masker struct{ forms []string }

var unbroken = strings.NewReplacer("\r", "", "\n", "")

func newMasker(secrets map[string]string) (m masker) {
	for _, value := range secrets {
		value = cmp.Or(strings.TrimSpace(value), value)
		quoted, _ := jsontext.AppendQuote(nil, value) // it came in JSON
		digits := hex.EncodeToString([]byte(value))
		m.forms = append(m.forms, unbroken.Replace(value), string(quoted[1:len(quoted)-1]), url.QueryEscape(value), url.PathEscape(value), digits, strings.ToUpper(digits))
		m.forms = append(m.forms, inBase64(value)...)
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(unbroken.Replace(line)); len(line) >= minPartBytes {
				m.forms = append(m.forms, line)
			}
		}
	}
	slices.Sort(m.forms)
	m.forms = slices.DeleteFunc(slices.Compact(m.forms), func(form string) bool { return form == "" })
	return m
}

// inBase64 returns value encoded alone, and the characters that it alone decides wherever it stands in a longer text.
func inBase64(value string) (forms []string) {
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(value)), encoding.EncodeToString([]byte(value+"\n")))
		for before := range 3 {
			text := append(make([]byte, before), value...)
			// A character stands for six bits.
			if own := encoding.EncodeToString(text)[(before*8+5)/6 : len(text)*8/6]; len(own) >= minPartBytes {
				forms = append(forms, own)
			}
		}
	}
	return forms
}

// text returns raw as UTF-8 with no secret in it. Two that overlap are both hidden whole.
func (m masker) text(raw string) string {
	if hidden := m.find(unbroken.Replace(raw)); hidden != nil {
		var shown strings.Builder
		hiding := false
		for _, b := range []byte(raw) {
			hide := false
			if b != '\r' && b != '\n' {
				hide, hidden = hidden[0], hidden[1:]
			}
			if !hide {
				shown.WriteByte(b)
			} else if !hiding {
				shown.WriteString(masked)
			}
			hiding = hide
		}
		raw = shown.String()
	}
	return strings.ToValidUTF8(raw, "\uFFFD")
}

// find says which bytes of text are part of a secret, or returns nil if none is.
func (m masker) find(text string) (hidden []bool) {
	for _, form := range m.forms {
		for at := 0; ; at += len(form) {
			i := strings.Index(text[at:], form)
			if i < 0 {
				break
			}
			if at += i; hidden == nil {
				hidden = make([]bool, len(text))
			}
			for j := range len(form) {
				hidden[at+j] = true
			}
		}
	}
	return hidden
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
