package console

import (
	"errors"
	"html/template"
)

// icons are strokes on a grid of 16 by 16.
var icons = map[string]string{
	"home":       "M2.5 7 8 2.5 13.5 7v6.5h-3.7V9.5H6.2v4H2.5z",
	"scorecards": "M3 13.5v-5M8 13.5v-11M13 13.5v-8",
	"runs":       "M4.5 2.8v10.4L13 8z",
	"harnesses":  "M2 3h12v10H2zM4.8 6.2 6.8 8l-2 1.8M8.5 10h2.7",
	"datasets":   "M2 3h12v10H2zM2 6.5h12M6.3 6.5V13",
	"judges":     "M8 2.5v11M5 13.5h6M3.5 4.5h9M3.5 4.5 1.7 9h3.6zM12.5 4.5 10.7 9h3.6z",
	"runtimes":   "M2 2.8h12v4.2H2zM2 9h12v4.2H2zM4.6 4.9h.01M4.6 11.1h.01",
	"settings":   "M2 4.5h6.5M12 4.5h2M2 11.5h2M7.5 11.5H14M10.2 2.8v3.4M5.8 9.8v3.4",
	"members":    "M6 7.5a2.4 2.4 0 1 0 0-4.8 2.4 2.4 0 0 0 0 4.8M1.8 13.3c.4-2.2 2-3.4 4.2-3.4s3.8 1.2 4.2 3.4M10.8 3a2.3 2.3 0 0 1 0 4.3M12.3 10.2c1 .6 1.7 1.6 1.9 3.1",
	"invites":    "M2 3.5h12v9H2zM2.3 4 8 8.5 13.7 4",
	"keys":       "M5.2 13.5a2.8 2.8 0 1 0 0-5.6 2.8 2.8 0 0 0 0 5.6M7.3 8.7 13.2 2.8M11.3 4.7l2 2",
	"secrets":    "M3.2 7h9.6v6.5H3.2zM5.3 7V5.2a2.7 2.7 0 0 1 5.4 0V7",
	"audit":      "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12M8 4.8V8l2.2 1.5",
	"nodes":      "M6.2 2h3.6v3.6H6.2zM1.8 10.4h3.6V14H1.8zM10.6 10.4h3.6V14h-3.6zM8 5.6V8M3.6 10.4V8h8.8v2.4",
	"traffic":    "M1.5 8.5h2.8L6.2 3l3.5 10 1.9-4.5h2.9",
	"explorer":   "M7 11.8A4.8 4.8 0 1 0 7 2.2a4.8 4.8 0 0 0 0 9.6M10.5 10.5 14 14",
	"plus":       "M8 3v10M3 8h10",
	"check":      "m3 8.5 3.2 3.2L13 4.8",
	"switch":     "M5 6l3-3 3 3M5 10l3 3 3-3",
	"menu":       "M2.5 4h11M2.5 8h11M2.5 12h11",
	"theme":      "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7",
	"leave":      "M6.5 2.5H3v11h3.5M10.5 5l3 3-3 3M13.2 8H6.5",
	"alert":      "M8 14A6 6 0 1 0 8 2a6 6 0 0 0 0 12M8 5v3.5M8 11h.01",
	"copy":       "M5.5 5.5h8v8h-8zM10.5 2.5h-8v8",
	"download":   "M8 2.5v8M4.8 7.5 8 10.7l3.2-3.2M3 13.5h10",
	"mark":       "M2.5 3h11v3.3h-3.7v3.4H6.2V13H2.5z",
}

func icon(name string) (template.HTML, error) {
	strokes, ok := icons[name]
	if !ok {
		return "", errors.New("there is no icon " + name)
	}
	return template.HTML(`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d="` + strokes + `"/></svg>`), nil
}
