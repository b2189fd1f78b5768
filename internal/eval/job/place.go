package job

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// quoting is what surrounds a placeholder.
type quoting int

const (
	refused quoting = iota
	bare
	singleQuoted
	doubleQuoted // or in a here-document
)

// around quotes a reference so that the shell neither splits its value nor matches it to files.
func (q quoting) around(reference string) string {
	switch q {
	case bare:
		return `"` + reference + `"`
	case singleQuoted:
		return `'"` + reference + `"'`
	}
	return reference
}

// place is where a placeholder stands.
type place struct {
	quoting quoting
	// refusal ends the sentence "it cannot be one word of data".
	refusal string
	// document is the here-document around it, if that has a quoted delimiter.
	document *syntax.Redirect
}

func (p place) why() string { return cmp.Or(p.refusal, "right after a $, or as a name") }

// marks is the text that starts each stand-in for a placeholder.
type marks string

func (m marks) nth(i int) string { return string(m) + strconv.Itoa(i) + "," }

// locate returns the place of each mark, by its number.
func (m marks) locate(file *syntax.File) map[int]place {
	places := make(map[int]place)
	var ancestors []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		var text string
		switch node := node.(type) {
		case nil:
			ancestors = ancestors[:len(ancestors)-1]
			return true
		case *syntax.Lit:
			text = node.Value
		case *syntax.SglQuoted:
			text = node.Value
		case *syntax.Comment:
			text = node.Text
		}
		ancestors = append(ancestors, node)
		pieces := strings.Split(text, string(m))
		for i, piece := range pieces[1:] {
			number, rest, _ := strings.Cut(piece, ",")
			n, _ := strconv.Atoi(number)
			alone := len(pieces) == 2 && pieces[0] == "" && rest == ""
			places[n] = placeUnder(ancestors, pieces[i], alone)
		}
		return true
	})
	return places
}

// placeUnder returns the place of a mark in the last of some nested nodes. It
// follows the text before, or is alone in that node.
func placeUnder(nodes []syntax.Node, before string, alone bool) place {
	leaf := nodes[len(nodes)-1]
	if _, comment := leaf.(*syntax.Comment); comment {
		return place{quoting: bare}
	}
	var at place
	backquoted := false
	for i, node := range nodes {
		switch node := node.(type) {
		case *syntax.ArithmExp:
			return place{refusal: "inside $((...))"}
		case *syntax.ParamExp:
			return place{refusal: "inside ${...}: assign it to a variable first"}
		case *syntax.CmdSubst:
			backquoted = backquoted || node.Backquotes
		case *syntax.CallExpr:
			// A placeholder that is the whole script is plainly meant to be run.
			script := shellText(node)
			word, _ := nodes[i+1].(*syntax.Word)
			if slices.Contains(script, word) && (!alone || len(script) > 1 || !onlyPart(word, leaf)) {
				return place{refusal: `in the script of eval or of another shell: pass it as an argument, as in sh -c 'agent "$1"' sh WORD`}
			}
		case *syntax.Redirect:
			if node.Op != syntax.Hdoc && node.Op != syntax.DashHdoc {
				continue
			}
			if nodes[i+1] == node.Word {
				return place{refusal: "in the delimiter of a here-document"}
			}
			if name, quoted := delimiter(node); quoted && (backquoted || !plainDelimiter.MatchString(name)) {
				return place{refusal: "in this here-document: give it a plain delimiter such as EOF, outside backquotes"}
			} else if quoted {
				return place{quoting: doubleQuoted, document: node}
			}
		}
		at.quoting = quotingWithin(node, nodes[max(i-1, 0)], at.quoting)
	}
	if _, named := nodes[len(nodes)-2].(*syntax.FuncDecl); named {
		return place{}
	}
	backslashes := len(before) - len(strings.TrimRight(before, `\`))
	if at.quoting != singleQuoted && (backslashes%2 == 1 || backquoted && backslashes > 0) {
		return place{refusal: "right after a backslash"}
	}
	if before == "" && followsDollar(nodes) {
		return place{}
	}
	return at
}

// quotingWithin returns the quoting inside a node, given that around it.
func quotingWithin(node, parent syntax.Node, outer quoting) quoting {
	switch node := node.(type) {
	case *syntax.Word:
		if redirect, ok := parent.(*syntax.Redirect); ok && redirect.Hdoc == node {
			return doubleQuoted
		}
		return bare
	case *syntax.Stmt:
		return refused
	case *syntax.DblQuoted:
		return doubleQuoted
	case *syntax.SglQuoted:
		return singleQuoted
	}
	return outer
}

// followsDollar reports whether the last of some nested nodes is plain text that follows a lone $.
func followsDollar(nodes []syntax.Node) bool {
	leaf, ok := nodes[len(nodes)-1].(*syntax.Lit)
	if !ok {
		return false
	}
	parts := partsOf(nodes[len(nodes)-2])
	i := slices.Index(parts, syntax.WordPart(leaf))
	if i < 1 {
		return false
	}
	previous, ok := parts[i-1].(*syntax.Lit)
	return ok && previous.Value == "$"
}

func partsOf(node syntax.Node) []syntax.WordPart {
	switch node := node.(type) {
	case *syntax.Word:
		return node.Parts
	case *syntax.DblQuoted:
		return node.Parts
	}
	return nil
}

// onlyPart reports whether node is leaf, quoted or not, and nothing more.
func onlyPart(node, leaf syntax.Node) bool {
	parts := partsOf(node)
	return node == leaf || len(parts) == 1 && onlyPart(parts[0], leaf)
}

var shells = []string{"sh", "ash", "bash", "dash", "ksh", "zsh"}

// shellText returns the words of a call that a shell will read as commands.
func shellText(call *syntax.CallExpr) []*syntax.Word {
	if len(call.Args) > 0 && call.Args[0].Lit() == "eval" {
		return call.Args[1:]
	}
	inShell := false
	for i, word := range call.Args {
		text := word.Lit()
		switch {
		case !strings.HasPrefix(text, "-"):
			inShell = slices.Contains(shells, path.Base(text))
		case inShell && !strings.HasPrefix(text, "--") && strings.Contains(text, "c") && i+1 < len(call.Args):
			return call.Args[i+1 : i+2]
		}
	}
	return nil
}
