// Package browser tests the console in a real, headless Chromium. It is a module
// of its own, so that the main module's tests need only Go.
//
// The browser is the first of chromium, chromium-browser and google-chrome on
// PATH, or the program that TURNSTILE_BROWSER names. Without one the tests fail.
package browser
