// Numbers and times in words. As in the API's sentences, durations round up and shares round down.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];

export const number = (value) => value.toLocaleString("en");
export const countOf = (count, thing) => `${number(count)} ${thing}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.floor(share * 1000 + 1e-9) / 10}%`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** In a unit small enough for rounding up to be fair. */
export function age(seconds) {
  const fits = ([, size]) => seconds >= 2 * size || seconds === size;
  const [unit, size] = UNITS.find(fits) ?? ["s", 1];
  return `${Math.max(1, Math.ceil(seconds / size))} ${unit}`;
}

export function duration(seconds) {
  if (seconds < 0.999) return `${Math.max(0, Math.ceil(seconds * 1000))} ms`;
  return seconds < 10 ? `${Math.ceil(seconds * 10) / 10} s` : age(seconds);
}

const formatter = (options) => {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (moment) => format.format(new Date(moment));
};
const [DAY, MINUTE] = [{ month: "short", day: "numeric" }, { hour: "2-digit", minute: "2-digit" }];

export const day = formatter(DAY);
export const minute = formatter(MINUTE);
export const second = formatter({ ...MINUTE, second: "2-digit" });
export const dayAndMinute = formatter({ ...DAY, ...MINUTE });
export const dayAndSecond = formatter({ ...DAY, ...MINUTE, second: "2-digit" });
