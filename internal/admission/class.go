package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/iam"
)

// sharePerCore is the default share: about one part in a hundred of what a core can decide.
const sharePerCore = 10_000

// maxSetting keeps the arithmetic on a setting in range.
const maxSetting = 1_000_000_000

// Options is a node's classes and their limits.
type Options struct {
	CallerClasses    []string       `help:"Traffic classes beyond core and integration, highest first. They rank between the two, unless integration is listed too." placeholder:"CLASS"`
	ClassConcurrency map[string]int `help:"Most requests of a class that are worked on at once." mapsep:"," placeholder:"CLASS=N"`
	ClassBudget      map[string]int `help:"Most decisions a second for each caller of a class." mapsep:"," placeholder:"CLASS=N"`
	ClassShare       map[string]int `help:"Decisions a second for a class while a higher one is asking; by default 10000 a core." mapsep:"," placeholder:"CLASS=N"`
	PublicShare      int            `help:"Requests a second on the public listener while a class above integration is asking; by default 1000 a core." placeholder:"N"`
}

// ranks returns every class, highest first.
func (o Options) ranks() (names []string) {
	for _, name := range slices.Concat([]string{iam.ClassCore}, o.CallerClasses, []string{iam.ClassIntegration}) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Check returns what is wrong with the settings.
func (o Options) Check() error {
	check := func(flag string, settings map[string]int) error {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			if !slices.Contains(o.ranks(), name) {
				return fmt.Errorf("%s: unknown class %q: the classes are %s, and --caller-classes adds more", flag, name, strings.Join(o.ranks(), ", "))
			}
			if n := settings[name]; n < 1 || n > maxSetting {
				return fmt.Errorf("%s: %s must be from 1 to %d", flag, name, maxSetting)
			}
		}
		return nil
	}
	if o.PublicShare < 0 || o.PublicShare > maxSetting {
		return fmt.Errorf("--public-share must be from 1 to %d", maxSetting)
	}
	if _, set := o.ClassShare[iam.ClassCore]; set {
		return fmt.Errorf("--class-share: no class is higher than %s: limit it with --class-budget", iam.ClassCore)
	}
	return cmp.Or(check("--class-concurrency", o.ClassConcurrency), check("--class-budget", o.ClassBudget), check("--class-share", o.ClassShare))
}

// Class is a traffic class on one node.
type Class struct {
	higher []*Class
	// Zero is no limit. crowded stands in for concurrency while others are asking.
	concurrency, crowded int32
	budget, share        int

	room             room
	asking, starving census
}

// Classes is a node's classes, by name.
type Classes map[string]*Class

// New returns the classes of a node with some cores.
func New(o Options, cores int) Classes {
	classes := make(Classes)
	var higher []*Class
	for _, name := range o.ranks() {
		c := &Class{
			higher: slices.Clip(higher), concurrency: int32(o.ClassConcurrency[name]), budget: o.ClassBudget[name],
			share: cmp.Or(o.ClassShare[name], sharePerCore*cores), room: room{line: newTurnstile(), freed: make(chan struct{}, 1)},
		}
		if len(higher) > 0 {
			c.crowded = int32(max(1, cores/2))
		}
		classes[name], higher = c, append(higher, c)
	}
	return classes
}

// Of returns a class. One that this node was not told of counts as integration.
func (cs Classes) Of(name string) *Class { return cmp.Or(cs[name], cs[iam.ClassIntegration]) }

// outranked reports whether a higher class is asking.
func (c *Class) outranked(now instant) bool {
	for _, higher := range c.higher {
		if higher.asking.count(now) > 0 {
			return true
		}
	}
	return false
}

// seats returns how many of the class's requests may be worked on at once, or zero
// for any number. Among equals only a batch can keep another caller waiting.
func (c *Class) seats(now instant, outranked, batch bool) int32 {
	if c.concurrency == 0 && (outranked || batch && c.asking.count(now) > 1) {
		return c.crowded
	}
	return c.concurrency
}
