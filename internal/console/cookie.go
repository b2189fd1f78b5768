package console

import (
	"net/http"
	"time"
)

// The cookies. Only themeCookie, which the page's script sets, is not httpOnly.
const (
	sessionCookie   = "corbel_session"
	workspaceCookie = "corbel_workspace"
	attemptCookie   = "corbel_login_"
	themeCookie     = "corbel_theme"
)

// cookieName has the prefix with which browsers let no other host set a cookie, where they can.
func (v *visit) cookieName(name string) string {
	if v.secure {
		return "__Host-" + name
	}
	return name
}

func (v *visit) cookie(name string) string {
	if cookie, err := v.R.Cookie(v.cookieName(name)); err == nil {
		return cookie.Value
	}
	return ""
}

// setCookie deletes the cookie if life is negative.
func (v *visit) setCookie(name, value string, life time.Duration) {
	http.SetCookie(v.W, &http.Cookie{
		Name: v.cookieName(name), Value: value, Path: "/", MaxAge: int(life / time.Second),
		HttpOnly: true, Secure: v.secure, SameSite: http.SameSiteLaxMode,
	})
}

// Theme returns the theme that the visitor chose, or "" for their system's.
func (v *visit) Theme() string {
	if cookie, err := v.R.Cookie(themeCookie); err == nil && (cookie.Value == "light" || cookie.Value == "dark") {
		return cookie.Value
	}
	return ""
}
