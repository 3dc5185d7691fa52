// Sends to the tokens on standard input with Expo's own SDK, which makes six requests at once.
// Usage: EXPO_BASE_URL=URL node expo_peer.mjs NODE_MODULES ACCESS_TOKEN MESSAGE_AS_JSON
import { readFileSync } from "node:fs";

const [modules, accessToken, message] = process.argv.slice(2);
const { Expo } = await import(`${modules}/expo-server-sdk/build/ExpoClient.js`);
const expo = new Expo({ accessToken });
const to = readFileSync(0, "utf8").split("\n");
const chunks = expo.chunkPushNotifications([{ ...JSON.parse(message), to }]);
await Promise.all(chunks.map((chunk) => expo.sendPushNotificationsAsync(chunk)));
