// The path that this page is under. The sign-in's cookie is sent only below it.

export const rootOf = (path) => path.match(/^\/at\/[^/]+/)?.[0] ?? "";
export const root = rootOf(location.pathname);
