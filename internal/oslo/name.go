package oslo

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// The verbs of a reader.
const (
	list = "list"
	show = "show"
)

// The words that rules' names are made of.
var (
	namespace = regexp.MustCompile(`^(os_.+_api|compute|identity|placement|baremetal)$`)
	word      = regexp.MustCompile(`[a-z0-9]+`)

	listings = strings.Fields("list index detail search")
	lookups  = strings.Fields("show get check validate")
	writes   = strings.Fields("create add update modify set delete remove revoke")
	actions  = strings.Fields("authorize communitize copy download manage publicize upload")
	links    = strings.Fields("for in to from associated")
	synonyms = map[string]string{"add": "create", "modify": "update", "remove": "delete"}
)

func isVerb(w string) bool {
	return slices.Contains(listings, w) || slices.Contains(lookups, w) || slices.Contains(writes, w) || slices.Contains(actions, w)
}

// phrase is a rule's name, taken apart.
type phrase struct {
	resource []string
	verb     string
	// detail narrows the verb, as all_tenants does in servers:index:all_tenants.
	detail []string
	// hint tells the phrase from another that comes to the same name.
	hint string
}

// phraseOf reads both of OpenStack's habits: servers:index, and list_servers.
func phraseOf(service, rule string) phrase {
	names := strings.Split(strings.ToLower(rule), ":")
	if len(names) > 1 && (names[0] == service || namespace.MatchString(names[0])) {
		names = names[1:]
	}
	var segments [][]string
	for _, name := range names {
		if words := word.FindAllString(strings.TrimPrefix(name, "os-"), -1); words != nil {
			segments = append(segments, words)
		}
	}
	switch {
	case len(segments) == 0:
		return phrase{resource: []string{"rule"}}
	case len(segments) == 1 || len(segments[0]) > 1 && isVerb(segments[0][0]):
		return fromSentence(segments[0], slices.Concat(segments[1:]...))
	}
	at := 1 + max(0, slices.IndexFunc(segments[1:], func(words []string) bool { return isVerb(words[0]) }))
	p := phrase{resource: slices.Concat(segments[:at]...), verb: segments[at][0], detail: slices.Concat(segments[at:]...)[1:]}
	switch {
	case p.verb == "index":
		p.verb, p.hint = list, p.verb
	case p.verb == "get" && slices.Equal(p.detail, []string{"all"}):
		p.verb, p.detail, p.hint = list, nil, "all"
	case p.verb == "get":
		p.verb, p.hint = show, p.verb
	}
	return p
}

// fromSentence reads a name such as list_projects_for_user.
func fromSentence(words, detail []string) phrase {
	at := slices.IndexFunc(words, isVerb)
	if at < 0 || len(words) == 1 {
		return phrase{resource: words}
	}
	p := phrase{resource: slices.Concat(words[:at], words[at+1:]), verb: words[at], detail: detail}
	if link := slices.IndexFunc(p.resource, func(w string) bool { return slices.Contains(links, w) }); link > 0 {
		p.resource, p.detail = p.resource[:link], slices.Concat(p.resource[link:], detail)
	} else {
		p.verb = cmp.Or(synonyms[p.verb], p.verb)
	}
	noun := &p.resource[len(p.resource)-1]
	many := plural(*noun) == *noun
	switch *noun = plural(*noun); {
	case p.verb == "get" && many:
		p.verb, p.hint = list, p.verb
	case p.verb == "get":
		p.verb = show
	case many && p.verb != list:
		p.hint = "many"
	}
	return p
}

// plural lets get_image and get_images share a resource.
func plural(noun string) string {
	switch ends := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(noun, s) })
	}; {
	case ends("ss", "us", "x", "sh", "ch"):
		return noun + "es"
	case ends("y") && !ends("ay", "ey", "oy"):
		return noun[:len(noun)-1] + "ies"
	case ends("s"):
		return noun
	}
	return noun + "s"
}

// reads reports whether the phrase is a reader's business, given that a reader
// passes its rule. Where the verb does not say, the rule or its routes must.
func (p phrase) reads(audience rank, methods []string) bool {
	switch {
	case slices.Contains(listings, p.verb) || slices.Contains(lookups, p.verb):
		return true
	case slices.Contains(writes, p.verb):
		return false
	}
	return audience == reader || len(methods) > 0 && !slices.ContainsFunc(methods, func(m string) bool { return m != "GET" && m != "HEAD" })
}

// spell returns the resource and the verb. An ordinary operation has the verb
// list or show exactly if it is a read that a reader may make.
func (p phrase) spell(audience rank, methods []string) (resource, verb string) {
	join := func(words ...[]string) string { return strings.Join(slices.Concat(words...), "_") }
	plain := p.verb == list || p.verb == show
	if audience <= reader && p.reads(audience, methods) {
		if verb = show; slices.Contains(listings, p.verb) {
			verb = list
		}
		if plain || p.verb == "" {
			return join(p.resource, p.detail), verb
		}
		return join(p.resource, []string{p.verb}, p.detail), verb
	}
	if plain && audience == member && len(p.detail) == 0 {
		return join(p.resource), p.verb + "_as_member"
	}
	return join(p.resource), join([]string{cmp.Or(p.verb, "use")}, p.detail)
}
