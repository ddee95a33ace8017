// Views are linked as `#/view?name=value`. Names and ids travel as parameters, since they may hold any character.

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

export function linkTo(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return `#/${view}${query && "?"}${query}`;
}

/** Going where the page already is asks again. */
export function go(view, parameters) {
  const link = linkTo(view, parameters);
  if (link === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = link;
}

/** Separated by commas. One that holds a comma is put in double quotes. */
export const principalsIn = (text = "") =>
  [...text.matchAll(/"([^"]+)"|[^,\s][^,]*/g)].map(([whole, quoted]) => quoted ?? whole.trim());
