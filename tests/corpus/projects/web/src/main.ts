import { format } from 'date-fns/format'
import capitalize from 'lodash/capitalize'

document.body.textContent = capitalize(`today is ${format(new Date(), 'PPPP')}`)
