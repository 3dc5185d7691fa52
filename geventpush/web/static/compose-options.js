// The composer's cards for how a campaign is delivered, and for how its effect is measured.

import { amountField, change, choiceField, section, switchField } from "./compose-fields.js";
import { h } from "./dom.js";
import { get, textAt, variantsOf } from "./draft-document.js";
import { joined } from "./words.js";

const RATES = [["/s", "a second"], ["/min", "a minute"], ["/h", "an hour"]];
const DURATIONS = [["h", "hours"], ["d", "days"], ["m", "minutes"]];
const PERCENT = [["%", "% of users"]];

function categoryField(page) {
  const { categories } = page.choices;
  const usual = categories.find((each) => each.default);
  const chosen = categories.find(({ name }) => name === textAt(page.campaign, ["category"])) ?? usual;
  const rules = chosen && joined(chosen.caps.length && `At most ${chosen.caps.join(" and ").replaceAll("/", " in ")} for a user`, chosen.quiet_hours && `quiet ${chosen.quiet_hours}`);
  const options = [["", usual ? `As usual: ${usual.name}` : "None"], ...categories.map(({ name }) => [name, name])];
  return choiceField(page, ["category"], { label: "Category", hint: rules || "Users can opt out of a category." }, options);
}

export function deliveryCard(page) {
  // An edit without a rate would keep the old one.
  const rate = { label: "Rate", placeholder: "No limit", blank: page.isTextOnly ? "unlimited" : "", hint: "The most devices to send to. A limit spares your servers a rush." };
  const canary = { label: "Canary", placeholder: "None", hint: "It goes to these first, and pauses until an approver resumes it." };
  return section(page, "Delivery", ["category", "rate", "canary", "expires_after", "on_doubt"],
    h("div.columns",
      !page.isTextOnly && page.choices.categories.length > 0 && categoryField(page),
      amountField(page, ["rate"], rate, RATES),
      !page.isTextOnly && amountField(page, ["canary"], canary, [["", "devices"], ...PERCENT]),
      !page.isTextOnly && amountField(page, ["expires_after"], { label: "Give up after", placeholder: 24, hint: "What has not gone out by then is not sent." }, DURATIONS)));
}

function goalFields(page) {
  const onchoose = (name) => change(page, name ? ["goal", "name"] : ["goal"], name);
  const options = [["", "None"], ...page.choices.goals.map((name) => [name, name])];
  return [
    choiceField(page, ["goal", "name"], { label: "Goal", hint: "The report counts the users who go on to do this.", onchoose }, options),
    get(page.campaign, ["goal"]) && amountField(page, ["goal", "within"], { label: "Within", placeholder: 24, hint: "How long after the push it still counts." }, DURATIONS),
  ];
}

function winnerFields(page) {
  const usual = { test: "20%", after: "4h", by: get(page.campaign, ["track"]) && !get(page.campaign, ["goal"]) ? "opens" : "goal" };
  return [
    switchField(page, ["winner"], "Test the variants on some users, then send the best one to the rest", usual),
    get(page.campaign, ["winner"]) && h("div.columns.narrow",
      amountField(page, ["winner", "test"], { label: "Test on" }, PERCENT),
      amountField(page, ["winner", "after"], { label: "Then wait" }, DURATIONS),
      choiceField(page, ["winner", "by"], { label: "The best has the most" }, [["goal", "Users who reach the goal"], ["opens", "Opens"]])),
  ];
}

export const measureCard = (page) =>
  section(page, "Measuring", ["control", "goal", "track", "winner"],
    h("div.columns",
      amountField(page, ["control"], { label: "Control group", placeholder: "None", hint: "They get nothing, which shows what the push changed." }, PERCENT),
      page.choices.goals.length > 0 && goalFields(page)),
    (page.choices.can_track || get(page.campaign, ["track"])) && switchField(page, ["track"], "Count who opens it"),
    variantsOf(page.campaign).length > 1 && winnerFields(page));
