// The composer's cards for how a campaign is delivered, and for how its effect is measured.

import { amountField, change, choiceField, section, switchField } from "./compose-fields.js";
import { h } from "./dom.js";
import { get, textAt, variantsOf } from "./draft-document.js";
import { inUnits } from "./words.js";

const RATES = [["/s", "a second"], ["/min", "a minute"], ["/h", "an hour"]];
const DURATIONS = [["h", "hours"], ["d", "days"], ["m", "minutes"]];
const PERCENT = [["%", "% of users"]];

function categoryField(page) {
  const { categories } = page.choices;
  const usual = categories.find((each) => each.default);
  const chosen = categories.find(({ name }) => name === textAt(page.campaign, ["category"])) ?? usual;
  const caps = chosen?.caps.map((cap) => cap.split("/").map(inUnits).join(" in ")).join(" and ");
  const rules = [caps && `A user gets at most ${caps}.`, chosen?.quiet_hours && `Nothing goes out in the quiet hours, ${chosen.quiet_hours}.`].filter(Boolean).join(" ");
  const options = [["", usual ? `As usual: ${usual.name}` : "None"], ...categories.map(({ name }) => [name, name])];
  return choiceField(page, ["category"], { label: "Category", hint: rules || "Users can opt out of a category." }, options);
}

export function deliveryCard(page) {
  // An edit without a rate would keep the old one.
  const rate = { label: "Rate", placeholder: "No limit", blank: page.isTextOnly ? "unlimited" : "", hint: "How fast it goes out. A limit spares your servers a rush of visitors." };
  const canary = { label: "Canary", placeholder: "None", hint: "A trial: it goes to this many first, and pauses until an approver resumes it." };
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
      choiceField(page, ["winner", "by"], { label: "The best has the most" }, [["goal", "Goals reached"], ["opens", "Opens"]])),
  ];
}

export const measureCard = (page) =>
  section(page, "Measuring", ["control", "goal", "track", "winner"],
    h("div.columns",
      amountField(page, ["control"], { label: "Control group", placeholder: "None", hint: "They get nothing, which shows what the push changed." }, PERCENT),
      page.choices.goals.length > 0 && goalFields(page)),
    (page.choices.can_track || get(page.campaign, ["track"])) && switchField(page, ["track"], "Count who opens it"),
    variantsOf(page.campaign).length > 1 && winnerFields(page));
