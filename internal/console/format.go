package console

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"html/template"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/corbel-iam/corbel/internal/eval/attempt"
	"github.com/corbel-iam/corbel/internal/iam"
)

// formats is how templates write values for people.
var formats = template.FuncMap{
	"ago":      ago,
	"exactly":  func(at iam.Instant) string { return at.Time().Format(time.RFC3339) },
	"count":    func(n int) string { return humanize.Comma(int64(n)) },
	"comma":    humanize.Comma,
	"rounded":  func(n float64) string { return humanize.Comma(int64(math.Round(n))) },
	"percent":  percent,
	"took":     took,
	"capital":  capital,
	"sentence": func(text string) string { return capital(strings.TrimSuffix(text, ".")) + "." },
	"initial":  initial,
	"hue":      func(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) % hues },
	"tail":     tail,
	"brief":    brief,
	"text":     func(text *string) string { return *cmp.Or(text, new("")) },
	"words":    func(name string) string { return strings.ToLower(strings.Join(wordsOf.FindAllString(name, -1), " ")) },
	"join":     strings.Join,
	"list":     func(items ...string) []string { return items },
	"pair":     func(v helpers, value any) part { return part{v, value} },
}

var wordsOf = regexp.MustCompile(`.[^A-Z]*`)

// hues is the number of colours that the style sheet has for avatars.
const hues = 6

// part gives a shared template both the visit and a value of its own.
type part struct {
	V     helpers
	Value any
}

// ago says how far off a moment is, to the nearest of one unit.
func ago(at iam.Instant) string {
	const day = 24 * time.Hour
	var span string
	off := time.Until(at.Time())
	switch far := off.Abs(); {
	case far < time.Minute:
		return "just now"
	case far < time.Hour:
		span = fmt.Sprintf("%dm", far.Round(time.Minute)/time.Minute)
	case far < 2*day:
		span = fmt.Sprintf("%dh", far.Round(time.Hour)/time.Hour)
	case far < 100*day:
		span = fmt.Sprintf("%d days", far.Round(day)/day)
	default:
		return at.Time().Format("2 Jan 2006")
	}
	if off > 0 {
		return "in " + span
	}
	return span + " ago"
}

// percent never rounds up, so that 100% means all.
func percent(share float64) string {
	return strconv.FormatFloat(math.Floor(share*1000+1e-9)/10, 'f', -1, 64) + "%"
}

func took(ms int64) string {
	if d := time.Duration(ms) * time.Millisecond; d >= time.Second {
		return d.Round(100 * time.Millisecond).String()
	}
	return strconv.FormatInt(ms, 10) + "ms"
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

func initial(name string) string {
	for _, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return string(unicode.ToUpper(r))
		}
	}
	return "?"
}

// tail is the part of an id that tells it from those made at about the same time.
func tail(id string) string { return id[max(0, len(id)-8):] }

// brief is the start of a text, for one row of a list.
func brief(text string) string {
	if short, cut := attempt.Clip(text, 160); cut {
		return short + "…"
	}
	return text
}
